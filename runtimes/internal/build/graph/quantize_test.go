package graph

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestQuantizedProductsErrNoMoreThanTheirRounding(t *testing.T) {
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	// The inputs do not fill their last block.
	const rows, inputs, outputs = 3, 200, 48
	random := rand.New(rand.NewPCG(1, 2))
	normal := func(n int) (values []float32) {
		for range n {
			values = append(values, float32(random.NormFloat64()))
		}
		return values
	}
	x, matrix, bias := normal(rows*inputs), normal(outputs*inputs), normal(outputs)
	for i := range inputs {
		x[i], x[inputs+i] = 1000*x[i], 0 // A loud row must not drown the last, nor a silent one divide by zero.
	}
	layer := Linear{
		weights.Computed(func(i int) float32 { return matrix[i] }, outputs, inputs),
		weights.Computed(func(i int) float32 { return bias[i] }, outputs),
	}

	// Rounding to steps of s errs by s/√12, and a block's largest weight is about 2.5.
	for name, c := range map[string]struct {
		target Target
		loud   bool
		bound  float64
	}{
		"int8":                   {Target{Bits: 8}, false, 0.012},
		"int8 with a loud input": {Target{Bits: 8}, true, 0.012},
		"int4":                   {Target{Bits: 4}, false, 0.11},
		"int8 for CUDA":          {Target{Bits: 8, CUDA: true}, false, 0.008},
		"int4 for CUDA":          {Target{Bits: 4, CUDA: true}, false, 0.11},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			c.target.Float = onnxpb.DataType_FLOAT
			require.NoError(t, Write(t.Context(), dir, c.target, func(b *Builder) {
				input, apply := b.Input("x", b.Float, "rows", inputs), b.Linear
				if c.loud {
					b.gains[input], apply = weights.Computed(func(i int) float32 { return 1 + 9*float32(min(1, i%97)^1) }, inputs), b.Head
					require.Equal(t, []int{0, 97, 194}, b.loudInputs(input))
				}
				b.Output("y", apply(input, layer), b.Float, "rows", outputs)
			}))
			session, err := ort.Open(filepath.Join(dir, ModelFile), ort.SessionOptions{})
			require.NoError(t, err)
			defer session.Close()
			results, err := session.Run(t.Context(), []v2.Tensor{v2.NewTensor("x", []int64{rows, inputs}, x)}, []string{"y"})
			require.NoError(t, err)
			y, err := v2.Values[float32](results[0])
			require.NoError(t, err)

			for row := range rows {
				var missed, size float64
				for output := range outputs {
					want := float64(bias[output])
					for i := range inputs {
						want += float64(x[row*inputs+i] * matrix[output*inputs+i])
					}
					missed, size = math.Hypot(missed, want-float64(y[row*outputs+output])), math.Hypot(size, want)
				}
				assert.Less(t, missed/size, c.bound, "row %d", row)
			}
		})
	}
}
