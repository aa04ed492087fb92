package wire

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// image is as large as one input of ResNet.
func image() []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, 3*224*224)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func BenchmarkDecodeRequest(b *testing.B) {
	short, err := json.Marshal(image())
	require.NoError(b, err)
	// Python writes a float32 with a float64's 17 digits.
	var widened []float64
	for _, f := range image() {
		widened = append(widened, float64(f))
	}
	long, err := json.Marshal(widened)
	require.NoError(b, err)
	const head = `"name":"x","shape":[1,3,224,224],"datatype":"FP32"`
	for _, c := range []struct{ name, body string }{
		{"one row", `{"inputs":[{"name":"x","shape":[1,4],"datatype":"FP32","data":[5.1,3.5,1.4,0.2]}]}`},
		{"image", fmt.Sprintf(`{"inputs":[{%s,"data":%s}]}`, head, short)},
		{"image with 17 digits", fmt.Sprintf(`{"inputs":[{%s,"data":%s}]}`, head, long)},
		{"image with data first", fmt.Sprintf(`{"inputs":[{"data":%s,%s}]}`, short, head)},
	} {
		b.Run(c.name, func(b *testing.B) {
			body, limits := []byte(c.body), v2.Limits{}.WithDefaults()
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := DecodeRequest(body, "", limits); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(c.name+" by encoding/json", func(b *testing.B) {
			body := []byte(c.body)
			for b.Loop() {
				var req struct{ Inputs []struct{ Data []float32 } }
				require.NoError(b, json.Unmarshal(body, &req))
			}
		})
	}
}

func BenchmarkAppendResponse(b *testing.B) {
	resp := &v2.InferResponse{ModelName: "m", Outputs: []v2.Tensor{v2.NewTensor("y", []int64{1, 3, 224, 224}, image())}}
	var body []byte
	for b.Loop() {
		var err error
		body, _, err = AppendResponse(body[:0], resp, BinaryOutputs{})
		require.NoError(b, err)
	}
}
