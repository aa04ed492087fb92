package conformance

import (
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const sameConcepts = "OIP: gRPC, introduction"

func parityChecks() []check {
	return []check{
		{Rule{"parity.server-metadata", Recommended, "REST and gRPC give the same server name, version and extensions.", sameConcepts}, overBoth, func(p *probe) {
			p.agree(wire.ServerMetadata, "", func(body wire.Value) string {
				return fmt.Sprintf("%q %q %q", body.Get("name").Text(), body.Get("version").Text(), slices.Sorted(slices.Values(body.Get("extensions").Texts())))
			})
		}},
		{Rule{"parity.model-metadata", Recommended, "REST and gRPC describe a model alike.", sameConcepts}, overBoth, func(p *probe) {
			p.agree(wire.ModelMetadata, p.subject().name, func(body wire.Value) string {
				m := parseModel(body.Get("name").Text(), body)
				return fmt.Sprintf("%q %q %q %s %s", m.name, m.platform, m.versions, signature(m.inputs), signature(m.outputs))
			})
		}},
		{Rule{"parity.inference", Recommended, "One request gets the same outputs over REST and gRPC.", sameConcepts}, overBoth, func(p *probe) {
			b := p.plain()
			first := p.infer(b.request)
			second, err := p.grpc.Infer(p.ctx, b.request)
			p.must(err)
			err = sameOutputs(first, second, b.repeats)
			p.expect(err == nil, "over gRPC, %v", err)
		}},
		{Rule{"parity.errors", Recommended, "A bad request gets the same class of error over REST and gRPC.", sameConcepts}, overBoth, func(p *probe) {
			compare := func(req wire.Request) {
				first := wire.ClassOf(p.tryInfer(req))
				_, err := p.grpc.Infer(p.ctx, req)
				p.expect(first == wire.ClassOf(err), "REST says %q and gRPC says %q", first, wire.ClassOf(err))
			}
			p.part("unknown model", func() { compare(missingModelRequest()) })
			p.part("too few elements", func() { compare(p.tooFewElements()) })
		}},
	}
}

func (p *probe) agree(op wire.Op, model string, summary func(wire.Value) string) {
	first := p.call(op, model, "")
	second, err := p.grpc.Call(p.ctx, op, model, "")
	p.must(err)
	p.expect(summary(first) == summary(second), "REST says %s and gRPC says %s", summary(first), summary(second))
}

func signature(tensors []wire.Tensor) []string {
	var parts []string
	for _, t := range tensors {
		parts = append(parts, fmt.Sprintf("%s:%s%v", t.Name, t.Datatype, t.Shape))
	}
	return parts
}
