package conformance

import (
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const binaryExtension = "binary_tensor_data"

func binaryChecks() []check {
	return []check{
		{Rule{"binary.input", Extension, "Inputs may follow the JSON as binary data.", tritonBinary}, overREST, func(p *probe) {
			b := p.binary()
			p.must(b.matches(p.infer(raw(b.request))))
		}},
		{Rule{"binary.output", Extension, "An output with binary_data follows the JSON as binary data, and the others stay JSON.", tritonBinary}, overREST, func(p *probe) {
			b := p.binary()
			b.request.Outputs = allOutputs(b.reply)
			b.request.Outputs[0].Parameters["binary_data"] = true
			p.binaryOutputs(b, func(i int) bool { return i == 0 })
		}},
		{Rule{"binary.all-outputs", Extension, "binary_data_output makes every output binary.", tritonBinary}, overREST, func(p *probe) {
			b := p.binary()
			b.request.Parameters["binary_data_output"] = true
			p.binaryOutputs(b, func(int) bool { return true })
		}},
		{Rule{"binary.override", Extension, "An output's binary_data overrides binary_data_output for that output alone.", tritonBinary}, overREST, func(p *probe) {
			b := p.binary()
			b.request.Parameters["binary_data_output"] = true
			b.request.Outputs = allOutputs(b.reply)
			b.request.Outputs[0].Parameters["binary_data"] = false
			p.binaryOutputs(b, func(i int) bool { return i != 0 })
		}},
		{Rule{"binary.datatypes", Extension, "Every datatype of the specification, FP16 included, goes in and out as binary data.", tritonBinary}, overREST, func(p *probe) {
			p.binary()
			p.eachDatatype(append(slices.Clone(typedTypes), "FP16"), func(datatype string) {
				req := p.matrixRequest(datatype)
				req.Parameters["binary_data_output"] = true
				p.echoes(raw(req))
			})
		}},
		{Rule{"binary.wrong-size", Extension, "A body that disagrees with its declared sizes is refused as invalid.", tritonBinary}, overREST, func(p *probe) {
			req := raw(p.binary().request)
			p.part("short data", func() {
				encoded := p.encode(req)
				encoded.Body = encoded.Body[:len(encoded.Body)-1]
				p.invalid(p.tryHTTP(encoded))
			})
			p.part("long header", func() {
				encoded := p.encode(req)
				encoded.Header.Set(wire.HeaderLength, strconv.Itoa(len(encoded.Body)+1))
				p.invalid(p.tryHTTP(encoded))
			})
		}},
	}
}

// binary skips the rule unless the server lists the extension or, as KServe
// does, has it without saying so.
func (p *probe) binary() baseline {
	b := p.plain()
	if !slices.Contains(p.extensions, binaryExtension) && p.tryInfer(raw(b.request)) != nil {
		p.skipf("the server has no %s", binaryExtension)
	}
	return b
}

func allOutputs(reply *wire.Reply) []wire.Output {
	var outputs []wire.Output
	for _, output := range reply.Outputs {
		outputs = append(outputs, wire.Output{Name: output.Name, Parameters: map[string]any{}})
	}
	return outputs
}

// binaryOutputs checks the form of each output, by its place in the plain reply.
func (p *probe) binaryOutputs(b baseline, wantBinary func(int) bool) {
	forms := map[bool]string{true: "binary", false: "JSON"}
	reply := p.infer(b.request)
	p.must(b.matches(reply))
	for i, plain := range b.reply.Outputs {
		output, _ := reply.Output(plain.Name)
		p.expect(output.Raw == wantBinary(i), "%q came as %s, not %s", output.Name, forms[output.Raw], forms[wantBinary(i)])
	}
}
