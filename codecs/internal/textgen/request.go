// Package textgen is TGI's form of a generation: its defaults, replies, events
// and errors. TGI's own routes and those of Inference Endpoints share it.
package textgen

import (
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Call is one request to a model that generates.
type Call struct {
	API     route.API
	Model   codecs.TextModel
	Request *codecs.Request

	warnings []string
}

// ReadRequest takes inputs and parameters from a body, whose other members are
// the request's fields. Only a handler can do without inputs.
func ReadRequest(body v2.Parameters, info codecs.TextInfo) (*codecs.Request, error) {
	parameters, err := route.AsObject("parameters", route.Take(body, "parameters"))
	if err != nil {
		return nil, err
	}
	req := &codecs.Request{Parameters: parameters, Fields: body, Defaults: v2.Parameters{}}
	switch inputs := route.Take(body, "inputs").(type) {
	case nil:
		if medium := codecs.MediumOf(info.Task); medium != "" && !info.HasHandler {
			return nil, v2.Errorf(v2.Invalid, `the body has no inputs: send an %s file as the whole body, or as {"inputs": "BASE64"}`, medium)
		} else if !info.HasHandler {
			return nil, v2.Errorf(v2.Invalid, `the body has no inputs: send one such as {"inputs": "Once upon a time"}`)
		}
	case []any:
		req.Inputs = codecs.PartsOf(inputs...)
	default:
		req.Inputs, req.Lone = codecs.PartsOf(inputs), true
	}
	return req, nil
}

// UseDefaults makes the request mean what it means to TGI.
func (c *Call) UseDefaults() error {
	info, req := c.Model.TextInfo(), c.Request
	req.SkipModelDefaults = true
	req.Defaults["top_k"] = int64(0)
	// A default length yields to the context, so this is all that the prompt leaves.
	req.Defaults["max_new_tokens"] = int64(max(info.MaxTotalTokens, 1))
	c.chooseSampling()

	if watermark, err := route.TakeBool(req.Parameters, "watermark"); err != nil {
		return err
	} else if watermark {
		return v2.Errorf(v2.Invalid, "watermark: this server cannot watermark a text; leave it out")
	}
	if route.Take(req.Parameters, "adapter_id") != nil {
		return v2.Errorf(v2.Invalid, "adapter_id: only /generate and /generate_stream take it; here, put /models/ADAPTER before the path")
	}
	return nil
}

// neutralSampling has the value at which each of TGI's sampling parameters is off.
var neutralSampling = map[string]float64{"temperature": 1, "top_k": 0, "top_p": 1, "typical_p": 1}

// chooseSampling follows TGI, where a parameter that reshapes the distribution
// turns sampling on even beside do_sample false, which its client always sends.
func (c *Call) chooseSampling() {
	parameters := c.Request.Parameters
	sent, reshapes := false, false
	for name, neutral := range neutralSampling {
		if value, ok := number(parameters[name]); ok {
			sent, reshapes = true, reshapes || value != neutral && value >= 0
		}
	}
	temperature, hasTemperature := number(parameters["temperature"])
	beams, _ := number(parameters["num_beams"])
	switch doSample := parameters["do_sample"]; {
	case hasTemperature && temperature == 0:
	case route.IsFalse(doSample) && reshapes && beams <= 1:
		parameters["do_sample"] = true
		c.warnings = append(c.warnings, "do_sample false had no effect: as in TGI, temperature, top_k, top_p and typical_p turn sampling on")
	case doSample == nil && sent && !reshapes && parameters["min_p"] == nil:
		parameters["do_sample"] = false
	}
}

// number leaves a value that is not one for the parameter table to refuse.
func number(value any) (float64, bool) {
	parsed, err := params.DecodeNumber(value)
	return parsed, err == nil
}

// RequireOneSequence is for a reply that has room for no more.
func (c *Call) RequireOneSequence() error {
	req := c.Request
	if len(req.Inputs) > 1 {
		return v2.Errorf(v2.Invalid, "inputs: this reply holds one text, not %d; send a list to POST /, unstreamed", len(req.Inputs))
	}
	p, isSent := params.ScopeOf(c.Model.TextInfo().Task, codecs.Limits{}).Allowlist["num_return_sequences"], false
	for _, name := range p.Spellings() {
		if n, _ := number(req.Parameters[name]); n > 1 {
			return v2.Errorf(v2.Invalid, "%s: this reply holds one text, not %v; use best_of, or POST / unstreamed", name, n)
		}
		isSent = isSent || req.Parameters[name] != nil
	}
	if !isSent { // The model's settings may have another default.
		req.Parameters[p.Name] = int64(1)
	}
	return nil
}

var errSeveralSequences = v2.Errorf(v2.Invalid, "the model's handler asked for several texts, and this reply holds one; call POST /, unstreamed")
