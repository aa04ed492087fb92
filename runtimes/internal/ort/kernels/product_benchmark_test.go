package kernels_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// BenchmarkFloatProducts runs enough of a model's dense layers, in bf16, that no cache holds them.
func BenchmarkFloatProducts(b *testing.B) {
	_, err := ort.Start(b.Context(), orttest.Source(b), "cpu")
	require.NoError(b, err)
	for _, model := range []struct {
		name                 string
		layers, width, inner int
	}{{"135M", 30, 576, 1536}, {"1B", 2, 2048, 8192}} {
		b.Run(model.name, func(b *testing.B) {
			values, parameters := nearestIn(onnxpb.DataType_BFLOAT16, newRandom().floats(10007, 0.02)), 0
			layer := func(inputs, outputs int) graph.Linear {
				parameters += inputs * outputs
				return graph.Linear{Weight: weights.Computed(func(i int) float32 { return values[i%len(values)] }, outputs, inputs)}
			}
			dir, width, inner := b.TempDir(), model.width, model.inner
			require.NoError(b, graph.Write(b.Context(), dir, graph.Target{Float: onnxpb.DataType_FLOAT, Kernels: true}, func(g *graph.Builder) {
				x := g.Input("x", g.Float, "rows", width)
				for range model.layers {
					x = g.Norm(g.Linear(x, layer(width, width)), graph.Norm{Weight: weights.Filled(1, width), Epsilon: 1e-5})
					x = g.Linear(swiGLU(g, x, layer(width, inner), layer(width, inner)), layer(inner, width))
				}
				g.Output("y", x, g.Float, "rows", width)
			}))
			session, err := ort.Open(filepath.Join(dir, graph.ModelFile), ort.SessionOptions{Threads: runtime.GOMAXPROCS(0), Kernels: true})
			require.NoError(b, err)
			defer session.Close()
			for _, rows := range []int{1, 2, 4, 8, 16, 64, 256} {
				b.Run(fmt.Sprint(rows), func(b *testing.B) {
					x := []v2.Tensor{v2.NewTensor("x", []int64{int64(rows), int64(width)}, newRandom().floats(rows*width, 1))}
					b.SetBytes(2 * int64(parameters))
					for b.Loop() {
						_, err := session.Run(b.Context(), x, []string{"y"})
						require.NoError(b, err)
					}
					b.ReportMetric(float64(2*parameters*rows*b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
				})
			}
		})
	}
}
