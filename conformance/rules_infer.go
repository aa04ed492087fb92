package conformance

import (
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func inferChecks() []check {
	return []check{
		{Rule{"infer.plain", Required, "A valid request with nothing optional in it gets outputs.", specRequest}, overEach, func(p *probe) {
			req, err := p.request(p.subject())
			if err != nil {
				p.skipf("%v", err)
			}
			reply, err := p.via.Infer(p.ctx, req)
			if err != nil && p.sample == nil {
				p.failf("a request made up from metadata failed (if the model needs real values, give them with --sample): %v", err)
			}
			p.must(err)
			p.expect(len(reply.Outputs) > 0, "the reply has no outputs")
		}},
		{Rule{"infer.model-name", Required, "The reply names the model.", specResponse}, overEach, func(p *probe) {
			name := p.infer(p.plain().request).Model
			p.expect(name == p.Model, "model_name is %q, not %q", name, p.Model)
		}},
		{Rule{"infer.id", Required, "The reply carries the request's id.", specRequest}, overEach, func(p *probe) {
			p.returnsID("conformance-0042")
		}},
		{Rule{"infer.id-any-string", Required, "An id may be any string, not only an ASCII token.", specRequest}, overEach, func(p *probe) {
			p.returnsID(`order "7" für 東京`)
		}},
		{Rule{"infer.output-shape", Required, "An output's shape has no negative size and matches its number of elements.", specResponse}, overEach, func(p *probe) {
			for _, output := range p.infer(p.plain().request).Outputs {
				count, ok := wire.Count(output.Shape)
				p.expect(ok && count == int64(len(output.Values)), "%q has shape %v and %d elements", output.Name, output.Shape, len(output.Values))
			}
		}},
		{Rule{"infer.output-elements", Required, "An output has a known datatype, and its elements are of it.", specTensorData}, overEach, func(p *probe) {
			for _, output := range p.infer(p.plain().request).Outputs {
				p.expect(wire.IsDatatype(output.Datatype), "%q has unknown datatype %q", output.Name, output.Datatype)
				p.must(checkElements(output))
			}
		}},
		{Rule{"infer.matches-metadata", Required, "Outputs have the datatypes and shapes that metadata declares.", specModelMetadata}, overEach, func(p *probe) {
			declared := p.declaredOutputs()
			reply := p.infer(p.plain().request)
			for _, want := range declared {
				if got, ok := reply.Output(want.Name); ok {
					p.expect(got.Datatype == want.Datatype && fitsShape(want.Shape, got.Shape),
						"%q is %s %v, but is declared %s %v", got.Name, got.Datatype, got.Shape, want.Datatype, want.Shape)
				}
			}
		}},
		{Rule{"infer.all-outputs", Required, "A request that names no outputs gets them all.", specRequest}, overEach, func(p *probe) {
			declared, req := p.declaredOutputs(), p.plain().request
			req.Outputs = nil
			reply := p.infer(req)
			for _, want := range declared {
				_, ok := reply.Output(want.Name)
				p.expect(ok, "output %q is declared but missing", want.Name)
			}
		}},
		{Rule{"infer.requested-output", Required, "An output that the request names is returned.", specRequest}, overEach, func(p *probe) {
			name, reply := p.requestLastOutput(p.plain())
			_, ok := reply.Output(name)
			p.expect(ok, "output %q is missing", name)
		}},
		{Rule{"infer.only-requested", Recommended, "Outputs that the request leaves out are not returned.", specRequest}, overEach, func(p *probe) {
			name, reply := p.requestLastOutput(p.twoOutputs())
			p.expect(len(reply.Outputs) <= 1, "asked for %q alone, and got %d outputs", name, len(reply.Outputs))
		}},
		{Rule{"infer.unknown-output", Recommended, "Asking for an output that does not exist is refused.", practice}, overEach, func(p *probe) {
			req := p.plain().request
			req.Outputs = []wire.Output{{Name: "no_such_output"}}
			p.invalid(p.tryInfer(req))
		}},
		{Rule{"infer.parameters", Recommended, "String, integer, fractional and boolean parameters that the server does not know do no harm.", specParameters}, overEach, func(p *probe) {
			b := p.plain()
			for name, value := range map[string]any{"conformance_text": "a", "conformance_count": 3, "conformance_ratio": 0.5, "conformance_flag": true} {
				b.request.Parameters[name], b.request.Inputs[0].Parameters[name] = value, value
			}
			p.must(b.matches(p.infer(b.request)))
		}},
		{Rule{"infer.version", Required, "A request for a listed version is answered by that version.", specResponse}, overEach, func(p *probe) {
			req := p.plain().request
			req.Version = p.versions()[0]
			if wire.ClassOf(p.tryCall(wire.ModelReady, req.Model, req.Version)) != wire.NotRefused {
				p.skipf("version %q is not ready", req.Version)
			}
			version := p.infer(req).Version
			p.expect(version == req.Version || version == "", "asked for version %q, and %q answered", req.Version, version)
		}},
		{Rule{"infer.unknown-version", Recommended, "A request for a version that does not exist is refused, not given to another.", specRequest}, overEach, func(p *probe) {
			req := p.plain().request
			req.Version = missingVersion
			p.refused(p.tryInfer(req))
		}},
	}
}

func (p *probe) returnsID(id string) {
	req := p.plain().request
	req.ID = id
	got := p.infer(req).ID
	p.expect(got == id, "the id is %q, not %q", got, id)
}

func (p *probe) declaredOutputs() []wire.Tensor {
	outputs := p.subject().outputs
	if len(outputs) == 0 {
		p.skipf("the model declares no outputs")
	}
	return outputs
}

func (p *probe) twoOutputs() baseline {
	b := p.plain()
	if len(b.reply.Outputs) < 2 {
		p.skipf("needs a --model with two outputs")
	}
	return b
}

func (p *probe) requestLastOutput(b baseline) (string, *wire.Reply) {
	name := b.reply.Outputs[len(b.reply.Outputs)-1].Name
	b.request.Outputs = slices.DeleteFunc(b.request.Outputs, func(o wire.Output) bool { return o.Name != name })
	if len(b.request.Outputs) == 0 {
		b.request.Outputs = []wire.Output{{Name: name}}
	}
	return name, p.infer(b.request)
}
