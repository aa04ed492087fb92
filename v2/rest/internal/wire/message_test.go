package wire

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestRequestIsRead(t *testing.T) {
	const header = "\ufeff" + `{
		"inference_kwargs": {"top_k": 5},
		"outputs": [{"name": "a", "parameters": {"binary_data": false, "classification": 3}}, {"name": "b", "parameters": null}],
		"inputs": [
			{"parameters": {"binary_data_size": 2}, "name": "x", "shape": [-1], "datatype": "int8"},
			{"name": "y", "shape": [], "datatype": "UINT8", "data": [9], "parameters": {"id": "123"}},
			{"name": "z", "shape": [1000000000000], "datatype": "BYTES", "parameters": {"binary_data_size": 5, "content_type": "str"}}
		],
		"parameters": {"binary_data_output": true, "temperature": 1.0, "n": 1},
		"id": "42"
	}`
	body := []byte(header + "\x01\x02" + "\x01\x00\x00\x00\xff")
	req, err := DecodeRequest(body, strconv.Itoa(len(header)), defaults)
	require.NoError(t, err)
	clear(body)
	assert.Equal(t, &Request{
		InferRequest: v2.InferRequest{
			ID:         "42",
			Parameters: v2.Parameters{"temperature": 1.0, "n": int64(1)},
			Inputs: []v2.Tensor{
				{Name: "x", Datatype: v2.Int8, Shape: []int64{-1}, Data: []byte{1, 2}},
				{Name: "y", Datatype: v2.Uint8, Shape: []int64{}, Data: []byte{9}, Parameters: v2.Parameters{"id": "123"}},
				{Name: "z", Datatype: v2.Bytes, Shape: []int64{1e12}, Data: textLayout("\xff"), Parameters: v2.Parameters{"content_type": "str"}},
			},
			Outputs: []v2.RequestedOutput{{Name: "a", Parameters: v2.Parameters{"classification": int64(3)}}, {Name: "b"}},
			Fields:  v2.Parameters{"inference_kwargs": map[string]any{"top_k": int64(5)}},
		},
		HasInputs: true,
		Binary:    BinaryOutputs{Default: true, ByName: map[string]bool{"a": false}},
	}, req)
}

func TestBadRequestIsRefused(t *testing.T) {
	input := func(members string) string { return `{"inputs": [{` + members + `}]}` }
	for body, want := range map[string]string{
		``:                        "the text is empty",
		`[]`:                      "the body must be a JSON object, not an array",
		`{} x`:                    "unexpected text after the value",
		`{"id": "a", "id": "b"}`:  `duplicate key "id"`,
		`{"id": 7}`:               "id must be a string, not 7",
		`{"parameters": []}`:      "parameters must be an object",
		`{"inputs": "Hello"}`:     `inputs must be an array of tensors like [{"name"`,
		`{"inputs": ["Hello"]}`:   "inputs[0] must be a tensor like",
		`{"outputs": ["output"]}`: "outputs[0] must be an object like",
		`{"outputs": [{}]}`:       `outputs[0] has no "name"`,

		`{"parameters": {"binary_data_output": 1}}`:                                   "binary_data_output must be true or false",
		`{"outputs": [{"name": "y", "parameters": {"shared_memory_region": "r"}}]}`:   "no shared memory extension",
		`{"a": ` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`:            "the limit is 64 levels (--max-json-depth)",
		input(`"shape": [1], "datatype": "INT8", "data": [1]`):                        `inputs[0] has no "name"`,
		input(`"name": "x", "datatype": "INT8", "data": [1]`):                         `inputs[0] has no "shape"`,
		input(`"name": "x", "shape": [1], "dataType": "INT8", "data": [1]`):           `inputs[0] has no "datatype"`,
		input(`"name": "x", "shape": [1], "datatype": "INT8", "data": null`):          `inputs[0] has no "data"`,
		input(`"datatype": "float"`):                                                  `inputs[0].datatype: unknown datatype "float"`,
		input(`"shape": [1, 2.5]`):                                                    "inputs[0].shape[1] must be a 64-bit integer, not 2.5",
		input(`"shape": [1` + strings.Repeat(",1", 32) + `]`):                         "inputs[0].shape has more than 32 dimensions (--max-tensor-rank)",
		input(`"name": "x", "datatype": "INT8", "data": [1], "datatype": "FP64"`):     `duplicate key "datatype"`,
		input(`"name": "x", "shape": [1], "parameters": {"shared_memory_region": 1}`): "no shared memory extension",
	} {
		_, err := DecodeRequest([]byte(body), "", defaults)
		require.ErrorContains(t, err, want, body)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestBadBinaryDataIsRefused(t *testing.T) {
	for _, c := range []struct{ size, more, jsonLength, want string }{
		{size: "4", jsonLength: "absent", want: "needs the header Inference-Header-Content-Length"},
		{size: "4", jsonLength: "999", want: `Inference-Header-Content-Length is "999"`},
		{size: "4", jsonLength: "-1", want: `Inference-Header-Content-Length is "-1"`},
		{size: "9223372036854775807", want: "the body has only 4 bytes left"},
		{size: "2", want: "ends with 2 bytes that no tensor's binary_data_size accounts for"},
		{size: "3", want: "not a whole number of 2-byte"},
		{size: "-4", want: "must be a number of bytes"},
		{size: "4", more: `,"data":[1,2]`, want: `has both "data" and binary_data_size`},
	} {
		header := `{"inputs":[{"name":"x","shape":[2],"datatype":"INT16","parameters":{"binary_data_size":` + c.size + `}` + c.more + `}]}`
		switch c.jsonLength {
		case "":
			c.jsonLength = strconv.Itoa(len(header))
		case "absent":
			c.jsonLength = ""
		}
		_, err := DecodeRequest([]byte(header+"\x01\x00\x02\x00"), c.jsonLength, defaults)
		require.ErrorContains(t, err, c.want)
	}
}

func TestValuesOutsideTensorDataAreCapped(t *testing.T) {
	limits := v2.Limits{MaxRequestBytes: 1 << 20}.WithDefaults()
	zeros := "[0" + strings.Repeat(",0", 1<<14) + "]"
	_, err := DecodeRequest([]byte(`{"a":`+zeros+`}`), "", limits)
	require.ErrorContains(t, err, "the limit is 16384, which grows with --max-request-bytes")
	assert.Equal(t, v2.TooLarge, v2.KindOf(err))

	_, err = DecodeRequest([]byte(`{"inputs":[{"name":"x","shape":[-1],"datatype":"INT8","data":`+zeros+`}]}`), "", limits)
	require.NoError(t, err)
}

func TestParametersKeepValueAndType(t *testing.T) {
	params := v2.Parameters{
		"whole": 1.0, "fraction": 0.4, "integer": int64(1), "large": uint64(math.MaxUint64), "huge": 1e18,
		"flag": true, "text": "1", "unset": nil, "list": []any{2.0, map[string]any{"a": int64(-1)}},
	}
	body, _, err := AppendResponse(nil, &v2.InferResponse{Parameters: params}, BinaryOutputs{})
	require.NoError(t, err)
	assert.Contains(t, string(body), `"fraction":0.4,`)
	assert.Contains(t, string(body), `"whole":1.0}`)
	resp, err := DecodeResponse(body, "")
	require.NoError(t, err)
	assert.Equal(t, params, resp.Parameters)
}

func TestBytesThatAreNotTextNeedBinaryData(t *testing.T) {
	tensors := []v2.Tensor{v2.NewBytesTensor("image", []int64{2}, []string{"fine", "\x89PNG"})}
	_, _, err := AppendResponse(nil, &v2.InferResponse{Outputs: tensors}, BinaryOutputs{})
	require.ErrorContains(t, err, `element 1 of tensor "image" is not UTF-8`)
	require.ErrorContains(t, err, `{"binary_data": true}`)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))

	_, _, err = EncodeRequest(&v2.InferRequest{Inputs: tensors}, false, false)
	require.ErrorContains(t, err, "WithBinaryTensors")
}

func TestTransposedDataIsRefused(t *testing.T) {
	decode := func(shape string) error {
		_, err := DecodeRequest([]byte(`{"inputs":[{"name":"x","data":[[1,2],[3,4],[5,6]],"datatype":"INT8","shape":`+shape+`}]}`), "", defaults)
		return err
	}
	for _, shape := range []string{"[2,3]", "[1,2,3]"} {
		require.ErrorContains(t, decode(shape), "inputs[0].data is nested as [3 2], but its shape is", shape)
	}
	for _, shape := range []string{"[3,2]", "[1,3,1,2]", "[6]", "[-1,2]"} {
		require.NoError(t, decode(shape), shape)
	}
}
