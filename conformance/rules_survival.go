package conformance

import (
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// largeElements of FP64 are 5 MiB, past gRPC's default limit of 4.
const largeElements = 5 << 20 / 8

func survivalChecks() []check {
	return []check{
		{Rule{"survive.bad-request", Recommended, "After a bad request, a good one gets the same answer as before.", practice}, overEach, func(p *probe) {
			b := p.numeric()
			_ = p.tryInfer(p.tooFewElements()) // Other rules judge the refusal.
			p.stillServes(b)
		}},
		{Rule{"survive.hang-up", Recommended, "A caller that hangs up halfway through its request harms no other.", practice}, overREST, func(p *probe) {
			b := p.plain()
			req := p.encode(b.request)
			// The padding carries the first half past the client's write buffer.
			req.Body, req.HangUp = append([]byte(strings.Repeat(" ", 16<<10)), req.Body...), true
			p.expect(p.tryHTTP(req) != nil, "half a request was accepted")
			p.stillServes(b)
		}},
		shapeCheck(Rule{"survive.negative-shape", Recommended, "Negative sizes are refused as invalid, even when their product fits the data.", specRequest},
			func(input *wire.Tensor) {
				input.Shape, input.Values = []int64{-2, -2}, madeUp(input.Datatype, 4)
			}),
		shapeCheck(Rule{"survive.huge-shape", Recommended, "A shape whose product overflows to 0 is refused as invalid.", practice},
			func(input *wire.Tensor) { input.Shape, input.Values = []int64{1 << 32, 1 << 32}, []any{} }),
		{Rule{"survive.bytes-length", Recommended, "A BYTES element whose length runs past the data is refused as invalid.", specGRPC}, overGRPC, func(p *probe) {
			p.needStress()
			b := p.echoBaseline("BYTES")
			message := raw(p.echoRequest("BYTES", "abc")).Message()
			message.RawInputContents[0] = []byte("\xff\xff\xff\x7fabc")
			_, err := p.grpc.InferMessage(p.ctx, message)
			p.invalid(err)
			p.stillServes(b)
		}},
		{Rule{"survive.deep-json", Recommended, "Data nested 100,000 deep is refused as invalid.", jsonSyntax}, overREST, func(p *probe) {
			p.needStress()
			const depth, mark = 100_000, "conformance-nesting"
			b := p.plain()
			req := p.edit(b.request, func(_, firstInput map[string]any) { firstInput["data"] = mark })
			req.Body = []byte(strings.Replace(string(req.Body), `"`+mark+`"`, strings.Repeat("[", depth)+strings.Repeat("]", depth), 1))
			p.refused(p.tryHTTP(req), wire.Invalid, wire.Exhausted)
			p.stillServes(b)
		}},
		{Rule{"survive.large-tensor", Recommended, "A 5 MiB tensor is served whole, or refused as too large.", practice}, overEach, func(p *probe) {
			p.needStress()
			b := p.echoBaseline("FP64")
			p.echoesOrRefuses(p.echoRequest("FP64", madeUp("FP64", largeElements)...), wire.Exhausted)
			p.stillServes(b)
		}},
	}
}

// shapeCheck prefers the echo model, where no fixed size can hide the fault.
func shapeCheck(rule Rule, damage func(*wire.Tensor)) check {
	return check{rule, overEach, func(p *probe) {
		p.needStress()
		var b baseline
		if p.hasEcho("FP32") {
			b = p.echoBaseline("FP32")
		} else {
			b = p.numeric()
		}
		req := b.request.Clone()
		damage(&req.Inputs[0])
		p.refused(p.tryInfer(req), wire.Invalid, wire.Exhausted)
		p.stillServes(b)
	}}
}

func (p *probe) stillServes(b baseline) {
	reply, err := p.via.Infer(p.ctx, b.request)
	p.expect(err == nil, "the next request failed: %v", err)
	p.must(b.matches(reply))
}
