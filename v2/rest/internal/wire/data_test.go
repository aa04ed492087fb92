package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	v2 "github.com/ortserve/ortserve/v2"
)

var defaults = v2.Limits{}.WithDefaults()

// decodeData reads data both after its datatype and before it.
func decodeData(t *testing.T, datatype v2.Datatype, data string) ([]byte, error) {
	t.Helper()
	after, err := DecodeRequest(fmt.Appendf(nil, `{"inputs":[{"name":"x","shape":[1],"datatype":%q,"data":%s}]}`, datatype, data), "", defaults)
	before, otherErr := DecodeRequest(fmt.Appendf(nil, `{"inputs":[{"data": %s ,"datatype":%q,"name":"x","shape":[1]}]}`, data, datatype), "", defaults)
	require.Equal(t, after, before)
	if err != nil {
		require.Equal(t, v2.Invalid, v2.KindOf(otherErr))
		return nil, err
	}
	return after.Inputs[0].Data, nil
}

func layout[T v2.Element](values ...T) []byte { return v2.NewTensor("", nil, values).Data }

func textLayout(values ...string) []byte { return v2.NewBytesTensor("", nil, values).Data }

func TestDataIsRead(t *testing.T) {
	const nonFinite = `[null, NaN, "NaN", Infinity, "Infinity", -Infinity, "-Infinity"]`
	for _, c := range []struct {
		datatype v2.Datatype
		data     string
		want     []byte
	}{
		{v2.Bool, `[true, false, 1, 0]`, []byte{1, 0, 1, 0}},
		{v2.Uint8, `[0, 255, -0]`, []byte{0, 255, 0}},
		{v2.Uint16, `[65535]`, layout[uint16](math.MaxUint16)},
		{v2.Uint32, `[4294967295]`, layout[uint32](math.MaxUint32)},
		{v2.Uint64, `[18446744073709551615]`, layout[uint64](math.MaxUint64)},
		{v2.Int8, `[-128, 127]`, layout[int8](-128, 127)},
		{v2.Int16, `[-32768, 32767]`, layout[int16](-32768, 32767)},
		{v2.Int32, `[-2147483648, 20.0, 2e1]`, layout[int32](math.MinInt32, 20, 20)},
		{v2.Int64, `[-9223372036854775808, 9007199254740993]`, layout[int64](math.MinInt64, 1<<53+1)},
		{v2.FP32, `[0.1, -3.4028235e38, 1e-45, 7]`, layout[float32](0.1, -math.MaxFloat32, math.SmallestNonzeroFloat32, 7)},
		{v2.FP64, `[0.1, 1.7976931348623157e308]`, layout(0.1, math.MaxFloat64)},
		// 1.00048828125 is halfway between two FP16 values, and as a float32 so is the number after it.
		{v2.FP16, `[1, -0.0, 65519, 6e-8, 1.00048828125, 1.00048828126]`, layout[uint16](0x3c00, 0x8000, 0x7bff, 1, 0x3c00, 0x3c01)},
		{v2.BF16, `[1, 3.14159, -3.39e38]`, layout[uint16](0x3f80, 0x4049, 0xff7f)},
		{v2.FP16, nonFinite, layout[uint16](0x7e00, 0x7e00, 0x7e00, 0x7c00, 0x7c00, 0xfc00, 0xfc00)},
		{v2.BF16, nonFinite, layout[uint16](0x7fc0, 0x7fc0, 0x7fc0, 0x7f80, 0x7f80, 0xff80, 0xff80)},
		{v2.FP32, `[null, -Infinity]`, layout[uint32](0x7fc00000, 0xff800000)},
		{v2.FP64, `[null, "Infinity"]`, layout[uint64](0x7ff8<<48, 0x7ff0<<48)},
		{v2.Bytes, `["a\n\u0000", "", "é}"]`, textLayout("a\n\x00", "", "é}")},
		{v2.Bytes, `[["a"], ["b"]]`, textLayout("a", "b")},
		{v2.Bytes, `[{"a": 1}, "b"]`, textLayout(`{"a": 1}`, "b")},
		{v2.Bytes, `[[{"role": "user"}, {}], [ {} ]]`, textLayout(`[{"role": "user"}, {}]`, `[ {} ]`)},
		{v2.Bytes, `"alone"`, textLayout("alone")},
		{v2.Uint8, `7`, []byte{7}},
		{v2.Uint8, `[[[1], [2]], [[3], [4]]]`, []byte{1, 2, 3, 4}},
		{v2.FP32, `[]`, []byte{}},
		{v2.FP32, `[[], []]`, []byte{}},
	} {
		got, err := decodeData(t, c.datatype, c.data)
		require.NoError(t, err, c.data)
		assert.Equal(t, c.want, got, "%s %s", c.datatype, c.data)
	}
}

func TestARawValueHasItsOwnDatatype(t *testing.T) {
	for data, want := range map[string]v2.Tensor{
		`[-3]`:   v2.NewTensor("", nil, []int64{-3}),
		`[0.5]`:  v2.NewTensor("", nil, []float64{0.5}),
		`[true]`: v2.NewTensor("", nil, []bool{true}),
		`["3"]`:  v2.NewBytesTensor("", nil, []string{"3"}),
	} {
		const body = `{"inputs":[{"name":"x","shape":[1],"datatype":"BYTES","data":%s,"parameters":{"content_type":"raw"}}]}`
		req, err := DecodeRequest(fmt.Appendf(nil, body, data), "", defaults)
		require.NoError(t, err)
		assert.Equal(t, want.Datatype, req.Inputs[0].Datatype, data)
		assert.Equal(t, want.Data, req.Inputs[0].Data, data)
	}
}

func TestBadDataIsRefused(t *testing.T) {
	for _, c := range []struct {
		datatype   v2.Datatype
		data, want string
	}{
		{v2.Uint8, `[1, 256]`, "element 1 of inputs[0].data must be an integer from 0 to 255 (UINT8), not 256"},
		{v2.Uint64, `[-1]`, "from 0 to 18446744073709551615 (UINT64), not -1"},
		{v2.Uint64, `[18446744073709551616]`, "not 18446744073709551616"},
		{v2.Int8, `[-129]`, "from -128 to 127 (INT8), not -129"},
		{v2.Int64, `[9223372036854775808]`, "from -9223372036854775808 to 9223372036854775807"},
		{v2.Int32, `[1.5]`, "not 1.5"},
		{v2.Int32, `[null]`, "not null"},
		{v2.Int32, `[NaN]`, "not NaN"},
		{v2.Int32, `["1"]`, `not "1"`},
		{v2.Bool, `[2]`, "must be true or false"},
		{v2.Bool, `[null]`, "not null"},
		{v2.Bool, `[True]`, "True is Python"},
		{v2.FP16, `[65520]`, "within ±65504 (FP16), not 65520"},
		{v2.BF16, `[3.4e38]`, "(BF16), not 3.4e38"},
		{v2.FP32, `[1e39]`, "(FP32), not 1e39"},
		{v2.FP64, `[1e999]`, "(FP64), not 1e999"},
		{v2.FP32, `[true]`, "not true"},
		{v2.FP32, `[{"a": 1}]`, "not an object"},
		{v2.FP32, `[01]`, "leading zero"},
		{v2.FP32, `[1,]`, "trailing comma"},
		{v2.FP32, `[1 2]`, "expected a comma"},
		{v2.Bytes, `[1]`, "must be a string (BYTES), not 1"},
		{v2.Bytes, `[null]`, "not null"},
		{v2.Bytes, `[{"a": 1,}]`, "trailing comma"},
		{v2.FP32, `[[1, 2], [3]]`, "ragged: an array of 1 follows one of 2"},
		{v2.FP32, `[[], [3]]`, "ragged"},
		{v2.FP32, `[[1], 2]`, "ragged"},
		{v2.FP32, `[1, [2]]`, "ragged"},
		{v2.FP32, `[[], 2]`, "ragged"},
		{v2.FP32, `[[[]], [1]]`, "ragged"},
		{v2.FP32, `[[1], [[]]]`, "ragged"},
		{v2.FP32, strings.Repeat("[", 33) + strings.Repeat("]", 33), "more than 32 dimensions (--max-tensor-rank)"},
	} {
		_, err := decodeData(t, c.datatype, c.data)
		require.ErrorContains(t, err, c.want, c.data)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func encodeData(t require.TestingT, tensor v2.Tensor) string {
	var e encoder
	e.data(tensor)
	require.NoError(t, e.err)
	require.True(t, json.Valid(e.text))
	return string(e.text)
}

func TestDataIsWritten(t *testing.T) {
	for want, tensor := range map[string]v2.Tensor{
		`[null,"Infinity","-Infinity",-0.0,1.0,0.4,1e+21]`: v2.NewTensor("", nil, []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1, 0.4, 1e21}),
		`[0.1,3.4028235e+38,1e-45]`:                        v2.NewTensor("", nil, []float32{0.1, math.MaxFloat32, math.SmallestNonzeroFloat32}),
		`[18446744073709551615]`:                           v2.NewTensor("", nil, []uint64{math.MaxUint64}),
		`[true,false]`:                                     v2.NewTensor("", nil, []bool{true, false}),
		`[]`:                                               v2.NewTensor("", nil, []int8{}),
		`["\"\\\n\u0001<é>\u0085\u2028\u2029…"]`:           v2.NewBytesTensor("", nil, []string{"\"\\\n\x01<é>\u0085\u2028\u2029…"}),
	} {
		assert.Equal(t, want, encodeData(t, tensor))
	}
}

func TestFloat32SurvivesAReaderOfFloat64(t *testing.T) {
	want := []float32{7.038531e-26, -7.038531e-26}
	var got []float64
	require.NoError(t, json.Unmarshal([]byte(encodeData(t, v2.NewTensor("", nil, want))), &got))
	assert.Equal(t, want, []float32{float32(got[0]), float32(got[1])})
}

func TestEveryHalfRoundTrips(t *testing.T) {
	for datatype, infinity := range map[v2.Datatype]uint16{v2.FP16: 0x7c00, v2.BF16: 0x7f80} {
		var bits []uint16
		for magnitude := range infinity + 1 {
			bits = append(bits, magnitude, magnitude|0x8000)
		}
		got, err := decodeData(t, datatype, encodeData(t, v2.Tensor{Datatype: datatype, Data: layout(bits...)}))
		require.NoError(t, err)
		require.Equal(t, layout(bits...), got)
	}
}

func drawTensor(t *rapid.T) v2.Tensor {
	shape := rapid.SliceOfN(rapid.Int64(), 0, 4).Draw(t, "shape")
	name := rapid.String().Draw(t, "name")
	datatype := rapid.SampledFrom([]v2.Datatype{
		v2.Bool, v2.Uint8, v2.Uint16, v2.Uint32, v2.Uint64, v2.Int8, v2.Int16, v2.Int32, v2.Int64, v2.FP32, v2.FP64, v2.Bytes,
	}).Draw(t, "datatype")
	switch datatype {
	case v2.Bool:
		return v2.NewTensor(name, shape, rapid.SliceOf(rapid.Bool()).Draw(t, "data"))
	case v2.FP32:
		return v2.NewTensor(name, shape, rapid.SliceOf(rapid.Float32()).Draw(t, "data"))
	case v2.FP64:
		return v2.NewTensor(name, shape, rapid.SliceOf(rapid.Float64()).Draw(t, "data"))
	case v2.Bytes:
		return v2.NewBytesTensor(name, shape, rapid.SliceOf(rapid.String()).Draw(t, "data"))
	}
	return v2.Tensor{Name: name, Datatype: datatype, Shape: shape, Data: layout(rapid.SliceOf(rapid.Uint64()).Draw(t, "data")...)}
}

func requireSameTensors(t require.TestingT, want, got []v2.Tensor) {
	require.Len(t, got, len(want))
	for i := range want {
		describe := func(t v2.Tensor) string { return fmt.Sprintf("%q %s %v %x", t.Name, t.Datatype, t.Shape, t.Data) }
		require.Equal(t, describe(want[i]), describe(got[i]))
	}
}

func TestTensorsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tensors := rapid.SliceOfN(rapid.Custom(drawTensor), 0, 6).Draw(t, "tensors")
		binary := BinaryOutputs{ByName: map[string]bool{}}
		for _, tensor := range tensors {
			binary.ByName[tensor.Name] = rapid.Bool().Draw(t, "binary")
		}
		body, jsonLength, err := AppendResponse(nil, &v2.InferResponse{Outputs: tensors}, binary)
		require.NoError(t, err)
		resp, err := DecodeResponse(body, jsonLength)
		require.NoError(t, err)
		clear(body)
		requireSameTensors(t, tensors, resp.Outputs)
	})
}
