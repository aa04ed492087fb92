package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// FuzzJSONRequest checks that any text is refused as the caller's fault, or
// else is JSON and means the same once written in either form.
func FuzzJSONRequest(f *testing.F) {
	for _, datatype := range []string{"BOOL", "INT8", "UINT64", "FP16", "BF16", "FP32", "FP64"} {
		f.Add(`{"inputs":[{"data":[[1,0],[0,1e0]],"name":"x","shape":[2,2],"datatype":"` + datatype + `"}]}`)
	}
	f.Add(`{"parameters":{"p":0.4},"inputs":[{"name":"x","shape":[3],"datatype":"fp16","data":[NaN,"-Infinity",6e-8]}]}`)
	f.Add(`{"id":"a","x":[1.0],"inputs":[{"name":"x","shape":[],"datatype":"BYTES","data":["\n",[{"a":1}]]}],"outputs":[{"name":"y"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		req, err := DecodeRequest([]byte(text), "", defaults)
		if err != nil {
			require.Equal(t, v2.Invalid, v2.KindOf(err))
			return
		}
		if !strings.Contains(text, "NaN") && !strings.Contains(text, "Infinity") {
			require.True(t, json.Valid([]byte(strings.TrimPrefix(text, "\ufeff"))))
		}
		requireRoundTrip(t, req, false)
		requireRoundTrip(t, req, true)
	})
}

// FuzzBinaryRequest checks that the tensors of any body that is accepted are
// well formed, and that every byte after the JSON belongs to one.
func FuzzBinaryRequest(f *testing.F) {
	const tensor = `{"name":"x","shape":[1],"datatype":"%s","parameters":{"binary_data_size":%d}}`
	f.Add(fmt.Sprintf(`{"inputs":[`+tensor+`]}`, "BYTES", 5), "\x01\x00\x00\x00a")
	f.Add(fmt.Sprintf(`{"inputs":[`+tensor+`,`+tensor+`]}`, "FP16", 2, "BOOL", 1), "\x01\x7e\x02")
	f.Fuzz(func(t *testing.T, text, binary string) {
		req, err := DecodeRequest([]byte(text+binary), strconv.Itoa(len(text)), defaults)
		if err != nil {
			require.Equal(t, v2.Invalid, v2.KindOf(err))
			return
		}
		var all []byte
		for _, input := range req.Inputs {
			count, err := input.Len()
			require.NoError(t, err)
			if shape, err := input.ResolveShape(); err == nil {
				product := 1.0
				for _, dim := range shape {
					product = min(product*float64(dim), math.MaxInt64)
				}
				require.EqualValues(t, count, product)
			}
			all = append(all, input.Data...)
		}
		// Without an escape, no other spelling gives a tensor JSON data.
		if !strings.Contains(text, `"data"`) && !strings.Contains(text, `\`) {
			require.Equal(t, binary, string(all))
		}
		requireRoundTrip(t, req, true)
	})
}

func requireRoundTrip(t *testing.T, req *Request, binary bool) {
	body, jsonLength, err := EncodeRequest(&req.InferRequest, binary, false)
	require.NoError(t, err)
	again, err := DecodeRequest(body, jsonLength, defaults)
	require.NoError(t, err)
	requireSameTensors(t, req.Inputs, again.Inputs)
	require.Equal(t, req.ID, again.ID)
	require.Equal(t, req.Parameters, again.Parameters)
	require.Equal(t, req.Fields, again.Fields)
	require.Equal(t, req.Outputs, again.Outputs)
}
