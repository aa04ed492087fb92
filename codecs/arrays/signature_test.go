package arrays

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	v2 "github.com/ortserve/ortserve/v2"
)

func tensorPort(name string, datatype v2.Datatype, shape ...int64) Port {
	return Port{TensorMetadata: v2.TensorMetadata{Name: name, Datatype: datatype, Shape: shape}}
}

// echoSignature takes "x" and gives "y", of one datatype and shape.
func echoSignature(datatype v2.Datatype, shape ...int64) *Signature {
	return &Signature{Inputs: []Port{tensorPort("x", datatype, shape...)}, Outputs: []Port{tensorPort("y", datatype, shape...)}}
}

func numberColumn[T v2.Element](name string, values ...T) v2.Tensor {
	return v2.NewTensor(name, []int64{int64(len(values))}, values)
}

func textColumn(name string, values ...string) v2.Tensor {
	return v2.NewBytesTensor(name, []int64{int64(len(values))}, values)
}

func tensorRequest(contentType string, inputs ...v2.Tensor) *v2.InferRequest {
	req := &v2.InferRequest{Inputs: inputs}
	if contentType != "" {
		req.Parameters = v2.Parameters{"content_type": contentType}
	}
	return req
}

func wantingOutput(req *v2.InferRequest, name string, parameters v2.Parameters) *v2.InferRequest {
	req.Outputs = append(req.Outputs, v2.RequestedOutput{Name: name, Parameters: parameters})
	return req
}

func decodedInput(t *testing.T, s *Signature, req *v2.InferRequest) v2.Tensor {
	t.Helper()
	call, err := s.Decode(req)
	require.NoError(t, err)
	return call.Inputs[0]
}

func echoedReply(t *testing.T, s *Signature, req *v2.InferRequest) *v2.InferResponse {
	t.Helper()
	call, err := s.Decode(req)
	require.NoError(t, err)
	reply, err := call.Encode(call.Inputs)
	require.NoError(t, err)
	return reply
}

func assertTensorRefusal(t *testing.T, s *Signature, req *v2.InferRequest, want string) {
	t.Helper()
	_, err := s.Decode(req)
	assert.ErrorContains(t, err, want)
	assert.Equal(t, v2.Invalid, v2.KindOf(err), want)
}

func TestSignatureShowsWhatTheModelExpects(t *testing.T) {
	s := echoSignature(v2.FP32, -1, 2)
	matrix := func(name string, shape ...int64) v2.Tensor { return v2.NewTensor(name, shape, []float32{1, 2}) }
	for want, inputs := range map[string][]v2.Tensor{
		`unknown input "X"; the model takes "x" FP32 [-1 2]`: {matrix("X", 1, 2)},
		`input "x" is missing`:                               nil,
		`input "x" is given twice`:                           {matrix("x", 1, 2), matrix("x", 1, 2)},
		`input "x" has datatype FP64, not FP32`:              {v2.NewTensor("x", []int64{1, 2}, []float64{1, 2})},
		"shape [2 1], which does not fit [-1 2]":             {matrix("x", 2, 1)},
		"shape [2], which does not fit":                      {matrix("x", 2)},
		"holds 4 elements, but its data has 2":               {matrix("x", 2, 2)},
		"cannot be negative":                                 {matrix("x", -1, -1)},
	} {
		assertTensorRefusal(t, s, tensorRequest("", inputs...), want)
	}
	good := func() *v2.InferRequest { return tensorRequest("", matrix("x", 1, 2)) }
	assertTensorRefusal(t, s, wantingOutput(good(), "z", nil), `unknown output "z"; the model gives "y" FP32 [-1 2]`)
	assertTensorRefusal(t, s, wantingOutput(wantingOutput(good(), "y", nil), "y", nil), "requested twice")
	assertTensorRefusal(t, s, wantingOutput(good(), "y", v2.Parameters{"content_type": "str"}), "content_type str is for BYTES")
	assertTensorRefusal(t, echoSignature(v2.Bool, -1),
		tensorRequest("", v2.Tensor{Name: "x", Datatype: v2.Bool, Shape: []int64{1}, Data: []byte{2}}), "not 0 or 1")
}

func TestSignatureReportsIgnoredParameters(t *testing.T) {
	input := numberColumn[float32]("x", 1)
	input.Parameters = v2.Parameters{"unit": "cm", "binary_data_size": int64(4)}
	req := wantingOutput(tensorRequest("parquet", input), "y", v2.Parameters{"binary_data": true, "top": int64(1)})
	req.Parameters["temperature"], req.Parameters["binary_data_output"] = 0.5, true
	req.Fields = v2.Parameters{"model_name": "m", "inference_kwargs": map[string]any{}}

	s := echoSignature(v2.FP32, -1)
	assert.Equal(t, v2.Parameters{"ignored_parameters": "content_type,inference_kwargs,temperature,x.unit,y.top"}, echoedReply(t, s, req).Parameters)
	s.Strict = true
	assertTensorRefusal(t, s, req, "strict_parameters")
}

func TestArraysConvertWithoutSurprise(t *testing.T) {
	halves := func(datatype v2.Datatype, bits ...uint16) v2.Tensor {
		tensor := numberColumn("x", bits...)
		tensor.Datatype = datatype
		return tensor
	}
	for _, c := range []struct{ from, want v2.Tensor }{
		{numberColumn("input-1", 0.1, math.Inf(-1)), numberColumn("x", 0.1, float32(math.Inf(-1)))},
		{numberColumn("x", 3.0, -2.0), numberColumn[int8]("x", 3, -2)},
		{numberColumn[uint64]("x", math.MaxInt64), numberColumn[int64]("x", math.MaxInt64)},
		{numberColumn("x", true, false), numberColumn("x", 1.0, 0.0)},
		{numberColumn[int64]("x", 0, 1), numberColumn("x", false, true)},
		{numberColumn("x", 1.0, -2.0, 65504), halves(v2.FP16, 0x3c00, 0xc000, 0x7bff)},
		{numberColumn("x", 1+1.0/256, 1+3.0/256), halves(v2.BF16, 0x3f80, 0x3f82)},
		{halves(v2.FP16, 0x3800), numberColumn[float32]("x", 0.5)},
		{halves(v2.BF16, 0x4040), numberColumn[uint16]("x", 3)},
	} {
		assert.Equal(t, c.want, decodedInput(t, echoSignature(c.want.Datatype, -1), tensorRequest("np", c.from)))
	}
	for _, c := range []struct {
		from v2.Tensor
		to   v2.Datatype
	}{
		{numberColumn("x", 1.5), v2.Int64},
		{numberColumn("x", math.NaN()), v2.Int32},
		{numberColumn[float64]("x", 1<<63), v2.Int64},
		{numberColumn[int64]("x", -1), v2.Uint64},
		{numberColumn[uint64]("x", 1<<63), v2.Int64},
		{numberColumn[int64]("x", 256), v2.Uint8},
		{numberColumn[int64]("x", 2), v2.Bool},
		{numberColumn("x", 1e39), v2.FP32},
		{numberColumn("x", 70000.0), v2.FP16},
	} {
		assertTensorRefusal(t, echoSignature(c.to, -1), tensorRequest("np", c.from), "which "+string(c.to)+" cannot hold")
	}
}

func TestTableFeedsAMatrix(t *testing.T) {
	s := echoSignature(v2.FP32, -1, 3)
	a, b, c := numberColumn[int64]("a", 1, 4), v2.NewTensor("b", []int64{2, 1}, []float64{2.5, 5.5}), numberColumn("c", true, false)
	want := v2.NewTensor("x", []int64{2, 3}, []float32{1, 2.5, 1, 4, 5.5, 0})
	assert.Equal(t, want, decodedInput(t, s, tensorRequest("pd", a, b, c)))
	assert.Equal(t, want, decodedInput(t, s, tensorRequest("", a, b, c)))
	assert.Equal(t, v2.NewBytesTensor("x", []int64{2, 2}, []string{"a", "", "bb", "c"}),
		decodedInput(t, echoSignature(v2.Bytes, -1, -1), tensorRequest("pd", textColumn("p", "a", "bb"), textColumn("q", "", "c"))))

	for message, columns := range map[string][]v2.Tensor{
		"a table of 2 columns does not fit [-1 3]": {a, b},
		`column "a" is given twice`:                {a, b, a},
		`column "c" has 1 rows, but "a" has 2`:     {a, b, numberColumn("c", 1.0)},
		`column "c" has shape [1 2]`:               {a, b, v2.NewTensor("c", []int64{1, 2}, []float64{1, 2})},
		"BYTES, which does not convert to FP32":    {a, b, textColumn("c", "1", "2")},
	} {
		assertTensorRefusal(t, s, tensorRequest("pd", columns...), message)
	}

	s.Columns = []Port{tensorPort("a", v2.Int64), tensorPort("b", v2.FP64), tensorPort("c", v2.Bool)}
	assert.Equal(t, want, decodedInput(t, s, tensorRequest("pd", c, a, b)))
	assertTensorRefusal(t, s, tensorRequest("pd", a, b), `column "c" is missing`)
	assertTensorRefusal(t, s, tensorRequest("pd", a, b, numberColumn("d", 1.0, 2.0)), `column "d" is not among the settings' inputs`)
}

func TestBytesContentTypes(t *testing.T) {
	s := echoSignature(v2.Bytes, -1)
	s.Inputs[0].ContentType = "base64"
	encoded := textColumn("x", "AP8=", "not base64!")
	assert.Equal(t, textColumn("x", "\x00\xff", "not base64!"), decodedInput(t, s, tensorRequest("", encoded)))
	assert.Nil(t, echoedReply(t, s, tensorRequest("", encoded)).Outputs[0].Parameters, "bytes that are not text")

	encoded.Parameters, encoded.Shape = v2.Parameters{"content_type": "str"}, []int64{1}
	assert.Equal(t, textColumn("x", "AP8=", "not base64!"), decodedInput(t, s, tensorRequest("", encoded)), "the request beats the settings")

	s = echoSignature(v2.Bytes, -1)
	s.Outputs[0].ContentType = "base64"
	output := echoedReply(t, s, tensorRequest("", textColumn("x", "\x00\xff"))).Outputs[0]
	assert.Equal(t, textColumn("", "AP8=").Data, output.Data)
	assert.Equal(t, v2.Parameters{"content_type": "base64"}, output.Parameters)

	assertTensorRefusal(t, s, tensorRequest("str", textColumn("x", "\xff")), "element 0 is not UTF-8")
	assertTensorRefusal(t, s, tensorRequest("datetime", textColumn("x", "2024-03-01", "today")), `element 1, "today", is not an ISO 8601`)
}

// The verdicts are those of Python's datetime.fromisoformat.
func TestDatetimeForms(t *testing.T) {
	for _, text := range []string{"2024-02-29", "20240229T1230", "2024-02-29 12:30:01.5Z", "2024-02-29T12-03:30", "2024-W09-4"} {
		assert.True(t, isISO8601(text), text)
	}
	for _, text := range []string{"", "2023-02-29", "2024-13-01", "2024-02-29T25:00", "2024-02-29T", "01/02/2024", "2024-02"} {
		assert.False(t, isISO8601(text), text)
	}
}

func TestTopClasses(t *testing.T) {
	classify := func(s *Signature, scores v2.Tensor, k any) v2.Tensor {
		return echoedReply(t, s, wantingOutput(tensorRequest("", scores), "y", v2.Parameters{"classification": k})).Outputs[0]
	}
	s := echoSignature(v2.FP32, -1, 3)
	s.Outputs[0].Labels = []string{"cat", "dog", ""}
	scores := v2.NewTensor("x", []int64{2, 3}, []float32{1.1, 3.3, 0.5, float32(math.NaN()), -2, -2})
	assert.Equal(t, v2.NewBytesTensor("y", []int64{2, 2}, []string{"3.300000:1:dog", "1.100000:0:cat", "-2.000000:1:dog", "-2.000000:2"}),
		classify(s, scores, int64(2)))
	assert.Equal(t, []int64{2, 3}, classify(s, scores, "100").Shape)
	assert.Equal(t, v2.FP32, classify(s, scores, int64(0)).Datatype)
	assert.Equal(t, []int64{0, 2}, classify(s, v2.NewTensor("x", []int64{0, 3}, []float32{}), 2.0).Shape)

	s.Outputs[0].Labels = []string{"", "cat", "dog", "", "fox"}
	assert.Equal(t, v2.NewBytesTensor("y", []int64{2, 1}, []string{"3.300000:1:dog", "-2.000000:1:dog"}), classify(s, scores, int64(1)))
	for _, labels := range [][]string{{}, {"cat", "dog"}, {"label", "cat", "dog", "fox"}} {
		s.Outputs[0].Labels = labels
		call, err := s.Decode(wantingOutput(tensorRequest("", scores), "y", v2.Parameters{"classification": int64(1)}))
		require.NoError(t, err)
		_, err = call.Encode(call.Inputs)
		assert.ErrorContains(t, err, "has 3 classes, but the file that label_filename names has")
	}
	s.Outputs[0].Labels = nil

	// The example in Triton's description of the extension.
	assert.Equal(t, textColumn("y", "10:2", "5:1"), classify(echoSignature(v2.Int32, 4), numberColumn[int32]("x", 1, 5, 10, 4), int64(2)))

	for _, k := range []any{int64(-1), 1.5, "many", true} {
		assertTensorRefusal(t, s, wantingOutput(tensorRequest("", scores), "y", v2.Parameters{"classification": k}), "not a number of classes")
	}
	assertTensorRefusal(t, echoSignature(v2.Bytes, -1),
		wantingOutput(tensorRequest("", textColumn("x", "a")), "y", v2.Parameters{"classification": int64(1)}), "needs a numeric output")
}

func TestOnlyWellFormedTensorsPassASignature(t *testing.T) {
	datatypes := rapid.SampledFrom([]v2.Datatype{v2.Bool, v2.Uint8, v2.FP16, v2.FP32, v2.Bytes})
	contentTypes := rapid.SampledFrom([]string{"", "np", "pd", "str", "base64", "datetime", "pd_json"})
	shapes := rapid.SliceOfN(rapid.SampledFrom([]int64{-1, -1, 1, 1, 2, 0, -2, 1 << 62}), 0, 2)
	tensors := rapid.Custom(func(t *rapid.T) v2.Tensor {
		return v2.Tensor{
			Name: rapid.SampledFrom([]string{"x", "a", "b"}).Draw(t, "name"), Datatype: datatypes.Draw(t, "datatype"), Shape: shapes.Draw(t, "shape"),
			Data: rapid.SampledFrom([][]byte{nil, {1}, {0, 0, 0, 0}, {4, 0, 0, 0, 1, 0, 1, 0}}).Draw(t, "data"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		s := echoSignature(datatypes.Draw(t, "wanted"), rapid.SliceOfN(rapid.SampledFrom([]int64{-1, -1, 1, 2}), 0, 2).Draw(t, "dims")...)
		req := tensorRequest(contentTypes.Draw(t, "content type"), rapid.SliceOfN(tensors, 1, 2).Draw(t, "inputs")...)
		call, err := s.Decode(wantingOutput(req, "y", v2.Parameters{"classification": rapid.Int64Range(0, 2).Draw(t, "k")}))
		if err != nil {
			require.Equal(t, v2.Invalid, v2.KindOf(err))
			return
		}
		require.Equal(t, s.Inputs[0].Datatype, call.Inputs[0].Datatype)
		require.Len(t, call.Inputs[0].Shape, len(s.Inputs[0].Shape))
		reply, err := call.Encode(call.Inputs)
		require.NoError(t, err)
		for _, tensor := range []v2.Tensor{call.Inputs[0], reply.Outputs[0]} {
			shape, err := tensor.ResolveShape()
			require.NoError(t, err)
			require.Equal(t, tensor.Shape, shape)
		}
	})
}
