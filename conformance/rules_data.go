package conformance

import (
	"bytes"
	"math"
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

var (
	integerTypes = []string{"INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"}
	// typedTypes have a JSON spelling and a typed gRPC field.
	typedTypes = slices.Concat([]string{"BOOL"}, integerTypes, []string{"FP32", "FP64", "BYTES"})
)

func dataChecks() []check {
	return []check{
		{Rule{"data.datatypes", Required, "A matrix of each datatype keeps its shape, order and values as JSON and as typed contents.", specTensorData}, overEach, func(p *probe) {
			p.eachDatatype(typedTypes, func(datatype string) { p.echoes(p.matrixRequest(datatype)) })
		}},
		{Rule{"data.raw-layout", Required, "Raw contents of each datatype are little-endian, with each BYTES element behind its length.", specGRPC}, overGRPC, func(p *probe) {
			p.eachDatatype(typedTypes, func(datatype string) { p.echoes(raw(p.matrixRequest(datatype))) })
		}},
		{Rule{"data.integer-limits", Required, "Integers stay exact up to the limits of their datatype.", specTensorData}, overEach, func(p *probe) {
			p.eachDatatype(integerTypes, func(datatype string) {
				most := uint64(math.MaxUint64) >> (64 - wire.Bits(datatype))
				values := []any{uint64(0), most - 1, most}
				if signed := int64(most >> 1); wire.Fits(datatype, signed) {
					values = []any{-signed - 1, signed - 1, signed}
				}
				p.echoes(p.echoRequest(datatype, values...))
			})
		}},
		{Rule{"data.float-precision", Recommended, "Floats keep every digit, from the smallest to the largest.", practice}, overEach, func(p *probe) {
			values := map[string][]any{
				"FP32": {float64(float32(0.1)), float64(float32(1.0 / 3)), 16777215.0, math.MaxFloat32, -math.MaxFloat32, 0x1p-126},
				"FP64": {0.1, 1.0 / 3, 9007199254740991.0, math.MaxFloat64, -math.MaxFloat64, 0x1p-1022},
			}
			p.eachDatatype([]string{"FP32", "FP64"}, func(datatype string) { p.echoes(p.echoRequest(datatype, values[datatype]...)) })
		}},
		{Rule{"data.fp16", Required, "FP16 travels as raw contents, bit for bit.", specGRPC}, overGRPC, func(p *probe) {
			p.echoes(raw(p.echoRequest("FP16", 1.0, -2.5, 0x1.004p0, 65504.0, 0x1p-24)))
		}},
		{Rule{"data.bf16", Extension, "BF16 travels as raw contents, bit for bit.", tritonClient}, overGRPC, func(p *probe) {
			p.echoes(raw(p.echoRequest("BF16", 1.0, -2.5, 0x1.02p0, 0x1.fep127, 0x1p-126)))
		}},
		{Rule{"data.fp16-json", Recommended, "FP16 as JSON numbers either keeps its values or is refused as invalid.", specTensorData}, overREST, func(p *probe) {
			p.echoesOrRefuses(p.echoRequest("FP16", 1.0, -2.5, 0.25), wire.Invalid)
		}},
		{Rule{"data.text", Required, "Text comes back as it was sent: empty, non-ASCII, with escapes, or looking like base64 or a number.", specTensorData}, overEach, func(p *probe) {
			p.echoes(p.echoRequest("BYTES", "", "naïve 東京 🙂", "a\"b\\c\n\t<&>", "aGVsbG8=", "12", " padded "))
		}},
		{Rule{"data.any-bytes", Required, "A BYTES element may hold zero bytes and bytes that are not UTF-8.", specTensorData}, overGRPC, func(p *probe) {
			req := p.echoRequest("BYTES", "a\x00b\x00", "\xff\xfe\x80")
			p.part("typed", func() { p.echoes(req) })
			p.part("raw", func() { p.echoes(raw(req)) })
		}},
		{Rule{"data.non-finite", Recommended, "NaN and the infinities survive gRPC.", practice}, overGRPC, func(p *probe) {
			req := p.echoRequest("FP32", math.NaN(), math.Inf(1), math.Inf(-1), 1.5)
			p.part("typed", func() { p.echoes(req) })
			p.part("raw", func() { p.echoes(raw(req)) })
		}},
		{Rule{"data.nan-json", Recommended, "NaN, spelled null or NaN, is refused as invalid or comes back in valid JSON as no number.", jsonSyntax}, overREST, func(p *probe) {
			for _, spelling := range []string{"null", "NaN"} {
				p.part(spelling, func() {
					req := p.encode(p.echoRequest("FP32", 0.5, 1.5))
					req.Body = bytes.Replace(req.Body, []byte("0.5"), []byte(spelling), 1)
					reply, err := p.rest.InferHTTP(p.ctx, req)
					if wire.ClassOf(err) == wire.Invalid {
						return
					}
					p.must(err)
					output, _ := reply.Output("OUTPUT0")
					p.expect(len(output.Values) == 2, "%d elements came back, not 2", len(output.Values))
					number, isNumber := output.Values[0].(float64)
					p.expect(!isNumber || math.IsNaN(number), "it became %v", number)
				})
			}
		}},
		{Rule{"data.scalar", Recommended, "A tensor of shape [] holds one value.", practice}, overEach, func(p *probe) {
			m := p.needModel("echo-scalar")
			p.echoes(wire.Request{Model: m.name, Inputs: []wire.Tensor{{Name: "INPUT0", Datatype: "INT64", Shape: []int64{}, Values: []any{int64(7)}}}})
		}},
		{Rule{"data.empty", Recommended, "A tensor may have a dimension of size 0.", specRequest}, overEach, func(p *probe) {
			p.echoes(p.echoRequest("FP32"))
		}},
		{Rule{"data.out-of-range", Recommended, "An integer too large for its datatype is refused, not wrapped.", specTensorData}, overEach, func(p *probe) {
			p.echoBaseline("INT8")
			p.invalid(p.tryInfer(p.echoRequest("INT8", int64(300))))
		}},
		{Rule{"data.wrong-element", Recommended, "A word among numbers is refused as invalid.", specTensorData}, overREST, func(p *probe) {
			req := p.numeric().request
			p.needElements(req.Inputs[0])
			req.Inputs[0].Values[0] = "seven"
			p.invalid(p.tryInfer(req))
		}},
	}
}

// eachDatatype runs a part for each datatype.
func (p *probe) eachDatatype(datatypes []string, f func(datatype string)) {
	if !slices.ContainsFunc(datatypes, p.hasEcho) {
		p.needModel(echoName(datatypes[0]))
	}
	for _, datatype := range datatypes {
		p.part(datatype, func() { f(datatype) })
	}
}

// matrixRequest has two rows of three small values, which every datatype holds exactly.
func (p *probe) matrixRequest(datatype string) wire.Request {
	var values []any
	switch wire.Zero(datatype).(type) {
	case bool:
		values = []any{true, true, false, false, true, false}
	case string:
		values = []any{"a", "bb", "ccc", "dddd", "e", "ff"}
	case int64:
		values = []any{int64(1), int64(-2), int64(3), int64(40), int64(-50), int64(100)}
	case uint64:
		values = []any{uint64(1), uint64(2), uint64(3), uint64(40), uint64(50), uint64(200)}
	default:
		values = []any{0.5, -1.25, 3.0, 40.5, -0.125, 100.0}
	}
	req := p.echoRequest(datatype, values...)
	req.Inputs[0].Shape = []int64{2, 3}
	return req
}

func (p *probe) echoesOrRefuses(req wire.Request, allowed wire.Class) {
	reply, err := p.via.Infer(p.ctx, req)
	if err != nil {
		p.refused(err, allowed)
		return
	}
	p.must(echoed(req, reply))
}

func (p *probe) needElements(input wire.Tensor) {
	if len(input.Values) == 0 {
		p.skipf("input %q has no elements", input.Name)
	}
}
