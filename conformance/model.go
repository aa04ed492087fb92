package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const (
	// missingModel and missingVersion name nothing on any server.
	missingModel   = "conformance-no-such-model"
	missingVersion = "987654321"
	// largestMadeUp bounds a request built from metadata, in elements.
	largestMadeUp = 1 << 20
)

// model is what a server's metadata says of a model.
type model struct {
	name     string
	platform string
	versions []string
	inputs   []wire.Tensor
	outputs  []wire.Tensor
	// err says why there is no metadata.
	err error
}

func (s *session) model(ctx context.Context, name string) *model {
	if s.models[name] == nil {
		metadata, err := s.ask(ctx, wire.ModelMetadata, name)
		s.models[name] = parseModel(name, metadata)
		s.models[name].err = err
	}
	return s.models[name]
}

func parseModel(name string, metadata wire.Value) *model {
	m := &model{name: name, platform: metadata.Get("platform").Text(), versions: metadata.Get("versions").Texts()}
	for _, input := range metadata.Get("inputs").List() {
		m.inputs = append(m.inputs, wire.ParseTensor(input))
	}
	for _, output := range metadata.Get("outputs").List() {
		m.outputs = append(m.outputs, wire.ParseTensor(output))
	}
	return m
}

func (m *model) generatesText() bool {
	return strings.Contains(m.platform, "text-generation") || slices.ContainsFunc(m.outputs, func(t wire.Tensor) bool {
		return t.Name == "generated_text" || t.Name == "text_output"
	})
}

func (m *model) takesNumbers() bool {
	return len(m.inputs) > 0 && m.inputs[0].Datatype != "BYTES"
}

// suitability ranks models by how many rules they let run.
func (m *model) suitability() int {
	score := 0
	for _, good := range []bool{len(m.inputs) > 0, m.takesNumbers(), !m.generatesText(), len(m.outputs) > 1, len(m.versions) > 0, m.name == echoName("FP32")} {
		score *= 2
		if good {
			score++
		}
	}
	return score
}

func (s *session) readSample() error {
	if len(s.Sample) == 0 {
		return nil
	}
	if s.Model == "" {
		return errors.New("--sample needs --model, to say which model accepts it")
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), s.Sample) // It never fails.
	body, err := wire.ParseJSON(text)
	if err != nil {
		return fmt.Errorf("the sample is %w", err)
	}
	s.sample = &wire.Request{Model: s.Model, Parameters: body.Get("parameters").Object()}
	for i, item := range body.Get("inputs").List() {
		input := wire.ParseTensor(item)
		if input.Name == "" || input.Shape == nil || input.Values == nil || !wire.IsDatatype(input.Datatype) {
			return fmt.Errorf("the sample's input %d needs a name, a shape, data and a datatype such as FP32", i)
		}
		if err := checkElements(input); err != nil {
			return fmt.Errorf("the sample's input %w", err)
		}
		s.sample.Inputs = append(s.sample.Inputs, input)
	}
	if len(s.sample.Inputs) == 0 {
		return errors.New(`the sample has no "inputs": it must be the body of an inference request`)
	}
	for _, item := range body.Get("outputs").List() {
		s.sample.Outputs = append(s.sample.Outputs, wire.Output{Name: item.Get("name").Text(), Parameters: item.Get("parameters").Object()})
	}
	return nil
}

// request is the sample, or else a request made up from the model's metadata.
func (s *session) request(m *model) (wire.Request, error) {
	switch {
	case s.sample != nil && m.name == s.Model:
		return s.sample.Clone(), nil
	case m.name == s.TextModel:
		return m.textRequest(greedy(shortText), prompts[0]), nil
	case m.err != nil:
		return wire.Request{}, fmt.Errorf("model %q has no metadata (%w)", m.name, m.err)
	case len(m.inputs) == 0:
		return wire.Request{}, fmt.Errorf("the metadata of %q lists no inputs: give a request with --sample", m.name)
	}
	req := wire.Request{Model: m.name}
	for _, input := range m.inputs {
		shape := make([]int64, len(input.Shape))
		for axis, dim := range input.Shape {
			if shape[axis] = dim; dim < 0 {
				// One row, since not every model that declares a batch takes one.
				shape[axis] = int64(min(axis+1, 2))
			}
		}
		count, ok := wire.Count(shape)
		if !ok || count > largestMadeUp || !wire.IsDatatype(input.Datatype) {
			return wire.Request{}, fmt.Errorf("cannot make up input %q, %s %v: give a request with --sample", input.Name, input.Datatype, input.Shape)
		}
		req.Inputs = append(req.Inputs, wire.Tensor{Name: input.Name, Datatype: input.Datatype, Shape: shape, Values: madeUp(input.Datatype, count)})
	}
	return req.Clone(), nil
}

// madeUp gives integers of 1, which is a valid mask, length or index in most models.
func madeUp(datatype string, count int64) []any {
	values := make([]any, count)
	for i := range values {
		switch wire.Zero(datatype).(type) {
		case bool:
			values[i] = true
		case string:
			values[i] = "Hello world"
		case int64:
			values[i] = int64(1)
		case uint64:
			values[i] = uint64(1)
		default:
			values[i] = float64(i%4)/4 + 0.125
		}
	}
	return values
}

type baselineKey struct {
	model string
	over  transports
}

// baseline is a request that works and the reply that it gets.
type baseline struct {
	request wire.Request
	reply   *wire.Reply
	// repeats says that a second call gave the same values.
	repeats bool
	err     error
}

// subject is the model under test.
func (p *probe) subject() *model {
	if p.Model == "" {
		p.skipf("no model: name one with --model")
	}
	return p.model(p.ctx, p.Model)
}

// baseline skips the rule unless the model answers a plain request: refusing a
// bad request proves nothing when good ones are refused too.
func (p *probe) baseline(m *model) baseline {
	key := baselineKey{m.name, p.via.kind}
	b, ok := p.baselines[key]
	if !ok {
		b = p.measure(m)
		p.baselines[key] = b
		p.log.Take()
	}
	if b.err != nil {
		p.skipf("%v", b.err)
	}
	b.request = b.request.Clone()
	return b
}

func (p *probe) measure(m *model) (b baseline) {
	if b.request, b.err = p.request(m); b.err != nil {
		return b
	}
	if b.reply, b.err = p.via.Infer(p.ctx, b.request); b.err != nil {
		return baseline{err: fmt.Errorf("model %q does not answer a plain request (%w)", m.name, b.err)}
	}
	if len(b.reply.Outputs) == 0 {
		return baseline{err: fmt.Errorf("model %q answers a plain request with no outputs", m.name)}
	}
	second, err := p.via.Infer(p.ctx, b.request)
	b.repeats = err == nil && sameOutputs(b.reply, second, true) == nil
	return b
}

// plain is the baseline of the model under test.
func (p *probe) plain() baseline { return p.baseline(p.subject()) }

// numeric is the baseline of a model whose first input is numbers. Servers of
// text are often lenient about names and shapes by design.
func (p *probe) numeric() baseline {
	if p.subject().takesNumbers() || p.sample != nil && p.sample.Inputs[0].Datatype != "BYTES" {
		return p.plain()
	}
	return p.echoBaseline("FP32")
}

// matches says whether reply is the answer that the plain request got.
func (b baseline) matches(reply *wire.Reply) error {
	if err := sameOutputs(b.reply, reply, b.repeats); err != nil {
		return fmt.Errorf("the reply differs from that to a plain request: %w", err)
	}
	return nil
}

// raw sends a request's inputs in the binary layout.
func raw(req wire.Request) wire.Request {
	req.Raw = true
	return req
}

func echoName(datatype string) string { return "echo-" + strings.ToLower(datatype) }

func (p *probe) hasEcho(datatype string) bool { return p.model(p.ctx, echoName(datatype)).err == nil }

// needModel skips the rule unless one of the suite's own models is served.
func (p *probe) needModel(name string) *model {
	m := p.model(p.ctx, name)
	if m.err != nil {
		p.skipf("needs the echo models of examples/models")
	}
	return m
}

func (p *probe) echoBaseline(datatype string) baseline {
	return p.baseline(p.needModel(echoName(datatype)))
}

// echoRequest sends one row of values to the datatype's echo model.
func (p *probe) echoRequest(datatype string, values ...any) wire.Request {
	input := wire.Tensor{Name: "INPUT0", Datatype: datatype, Shape: []int64{1, int64(len(values))}, Values: append([]any{}, values...)}
	return wire.Request{Model: p.needModel(echoName(datatype)).name, Inputs: []wire.Tensor{input}}.Clone()
}

// echoes fails unless the request's input comes back exactly.
func (p *probe) echoes(req wire.Request) { p.must(echoed(req, p.infer(req))) }

func echoed(req wire.Request, reply *wire.Reply) error {
	output, ok := reply.Output("OUTPUT0")
	if !ok {
		return errors.New("the reply has no OUTPUT0")
	}
	return sameTensor(req.Inputs[0], output, 0)
}
