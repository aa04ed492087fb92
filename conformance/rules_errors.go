package conformance

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

var stackTrace = regexp.MustCompile(`Traceback \(most recent call last\)|goroutine \d+ \[|\sat [\w.$]+\(\w+\.java:\d+\)`)

func errorChecks() []check {
	return []check{
		{Rule{"error.unknown-model", Required, "Inference on a model that does not exist gets an error status.", specErrors}, overEach, func(p *probe) {
			p.refused(p.tryInfer(missingModelRequest()))
		}},
		{Rule{"error.not-found", Recommended, "That status is 404 or NOT_FOUND, on which Seldon's agent reloads a model.", practice}, overEach, func(p *probe) {
			p.part("infer", func() { p.refused(p.tryInfer(missingModelRequest()), wire.NotFound) })
			p.part("metadata", func() { p.refused(p.tryCall(wire.ModelMetadata, missingModel, ""), wire.NotFound) })
		}},
		{Rule{"error.malformed-json", Required, "A body that is not JSON gets an error status.", specErrors}, overREST, func(p *probe) {
			req := p.encode(p.plain().request)
			for _, body := range [][]byte{req.Body[:len(req.Body)-1], append(slices.Clone(req.Body), " and more"...), nil} {
				req.Body = body
				p.refused(p.tryHTTP(req))
			}
		}},
		{Rule{"error.body", Required, `A failed metadata or inference call has the body {"error": string}.`, specErrors}, overREST, func(p *probe) {
			p.part("metadata of an unknown model", func() { p.errorObject(p.tryCall(wire.ModelMetadata, missingModel, "")) })
			p.part("inference on an unknown model", func() { p.errorObject(p.tryInfer(missingModelRequest())) })
			p.part("too few elements", func() {
				// A framework's own validation belongs to error.validation-body.
				if err := p.tryInfer(p.tooFewElements()); p.refusal(err).Status != http.StatusUnprocessableEntity {
					p.errorObject(err)
				}
			})
		}},
		// The prose asks this of every failure, but the OpenAPI document only of a 400.
		{Rule{"error.validation-body", Recommended, "A request that cannot be parsed gets that body too, not a web framework's own.", specErrors}, overREST, func(p *probe) {
			req := p.encode(p.plain().request)
			for _, body := range []string{`{"inputs": [`, `{"inputs": 7}`} {
				req.Body = []byte(body)
				p.errorObject(p.tryHTTP(req))
			}
		}},
		{Rule{"error.content-type", Recommended, "An error's Content-Type is exactly application/json, or KServe's client drops its text.", kserveClient}, overREST, func(p *probe) {
			contentType := p.refusal(p.tryInfer(missingModelRequest())).Header.Get("Content-Type")
			p.expect(contentType == "application/json", "the Content-Type is %q", contentType)
		}},
		{Rule{"error.missing-member", Recommended, "A request that lacks a required member is refused as invalid.", specOpenAPI}, overREST, func(p *probe) {
			req := p.numeric().request
			for _, name := range []string{"inputs", "name", "shape", "datatype", "data"} {
				p.part(name, func() {
					p.invalid(p.tryHTTP(p.edit(req, func(body, firstInput map[string]any) {
						delete(body, name)
						delete(firstInput, name)
					})))
				})
			}
		}},
		refusalCheck(Rule{"error.no-inputs", Recommended, "A request without the model's inputs is refused as invalid.", specModelMetadata}, func(req *wire.Request) {
			req.Inputs = []wire.Tensor{}
		}),
		refusalCheck(Rule{"error.unknown-input", Recommended, "An input that the model does not have is refused as invalid.", practice}, func(req *wire.Request) {
			req.Inputs[0].Name = "no_such_input"
		}),
		refusalCheck(Rule{"error.duplicate-input", Recommended, "Two inputs with one name are refused as invalid.", practice}, func(req *wire.Request) {
			req.Inputs = append(req.Inputs, req.Inputs[0])
		}),
		refusalCheck(Rule{"error.unknown-datatype", Recommended, "A datatype that the protocol does not have is refused as invalid.", specTensorData}, func(req *wire.Request) {
			req.Inputs[0].Datatype = "FLOAT33"
		}),
		refusalCheck(Rule{"error.wrong-datatype", Recommended, "Text for an input that takes numbers is refused as invalid.", specModelMetadata}, func(req *wire.Request) {
			input := &req.Inputs[0]
			input.Datatype, input.Values = "BYTES", madeUp("BYTES", int64(len(input.Values)))
		}),
		refusalCheck(Rule{"error.wrong-rank", Recommended, "An input with more dimensions than the model takes is refused as invalid.", specModelMetadata}, func(req *wire.Request) {
			req.Inputs[0].Shape = append([]int64{1, 1, 1}, req.Inputs[0].Shape...)
		}),
		{Rule{"error.element-count", Recommended, "Data that does not match its shape is refused as invalid.", specTensorData}, overEach, func(p *probe) {
			p.part("too few", func() { p.invalid(p.tryInfer(p.tooFewElements())) })
			p.part("too many", func() {
				req := p.numeric().request
				req.Inputs[0].Values = append(req.Inputs[0].Values, madeUp(req.Inputs[0].Datatype, 1)...)
				p.invalid(p.tryInfer(req))
			})
		}},
		{Rule{"error.names-cause", Recommended, "An error's message names the model or the input at fault.", specErrors}, overEach, func(p *probe) {
			mentions := func(err error, name string) {
				p.expect(strings.Contains(p.refusal(err).Body, name), "the message does not mention %q: %v", name, err)
			}
			p.part("unknown model", func() { mentions(p.tryInfer(missingModelRequest()), missingModel) })
			p.part("too few elements", func() {
				req := p.tooFewElements()
				mentions(p.tryInfer(req), req.Inputs[0].Name)
			})
		}},
		{Rule{"error.no-stack-trace", Recommended, "An error does not show the caller a stack trace.", practice}, overEach, func(p *probe) {
			p.expect(!stackTrace.MatchString(p.refusal(p.tryInfer(p.tooFewElements())).Body), "the message holds a stack trace")
		}},
	}
}

// refusalCheck tests that a working request is refused as invalid once damaged.
func refusalCheck(rule Rule, damage func(*wire.Request)) check {
	return check{rule, overEach, func(p *probe) {
		req := p.numeric().request
		damage(&req)
		p.invalid(p.tryInfer(req))
	}}
}

func missingModelRequest() wire.Request {
	return wire.Request{Model: missingModel, ID: "conformance-missing",
		Inputs: []wire.Tensor{{Name: "INPUT0", Datatype: "FP32", Shape: []int64{1}, Values: []any{0.5}}}}
}

func (p *probe) tooFewElements() wire.Request {
	req := p.numeric().request
	p.needElements(req.Inputs[0])
	req.Inputs[0].Values = req.Inputs[0].Values[1:]
	return req
}

// refusal skips a rule about the form of an error when there was none to look at.
func (p *probe) refusal(err error) *wire.Refusal {
	if err == nil {
		p.skipf("the request was accepted")
	}
	refusal, ok := errors.AsType[*wire.Refusal](err)
	p.expect(ok, "no error status: %v", err)
	return refusal
}

func (p *probe) errorObject(err error) {
	body, _ := wire.ParseJSON([]byte(p.refusal(err).Body))
	p.expect(body.Get("error").Text() != "", `the body has no "error" string: %v`, err)
}
