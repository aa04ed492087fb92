//go:build integration && linux

package decoder

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

// The provider picks its kernel by the head's size, the GPU and the step's shape.
func TestStandInRunsHeadsOfEverySize(t *testing.T) {
	for _, capability := range []int{75, 90, 120} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(gpu *standin.GPU) {
				for _, size := range []int{8, 24, 64, 80, 128, 160, 256, 272, 512, 1024, 1040} {
					t.Run(fmt.Sprint("head of ", size), func(t *testing.T) {
						assert.Empty(t, gpu.Watch(func() { runOneLayer(t, size) }).Of("fault", "race"))
					})
				}
			})
		})
	}
}

func oneLayer(t *testing.T, headSize, vocabulary int) (dir string, _ graph.DecoderShape) {
	const heads = 4
	shape, dir := graph.DecoderShape{Layers: 1, KVHeads: 2, HeadSize: headSize, Vocabulary: vocabulary, Context: 1024}, t.TempDir()
	require.NoError(t, graph.Write(t.Context(), dir, cudaFP16, func(b *graph.Builder) {
		d := graph.NewDecoder(b, shape)
		a := graph.Attention{Query: d.Rows(d.Constant(weights.Filled(1, 1, (heads+2*shape.KVHeads)*headSize)), d.Tokens), Heads: heads, Scale: 1}
		// Models with RoPE pad their heads to this.
		if headSize%16 == 0 {
			a.Cos, a.Window = d.Constant(weights.Filled(1, shape.Context, headSize/2)), 100
			a.Sin = a.Cos
		}
		narrow := d.Linear(d.Narrow(d.Attend(a)), graph.Linear{Weight: weights.Filled(1, 8, heads*headSize)})
		d.Logits(d.Linear(narrow, graph.Linear{Weight: weights.Filled(1, vocabulary, 8)}))
	}))
	return dir, shape
}

func runOneLayer(t *testing.T, headSize int) {
	target := cudaFP16
	dir, shape := oneLayer(t, headSize, 100)
	d, _, log := openFast(t, dir, shape, target, startGPU(t), fastpath.Picks)
	require.Empty(t, log.String())
	width := shape.Context / BlockSize(shape, target)
	require.NoError(t, d.Resize(2*width))
	for _, count := range []int{1, 5, 300} {
		_, err := d.Run([]engine.Row{
			{Tokens: make([]int32, count), Past: 700, Blocks: appendCount(nil, 0, width), Wanted: 1},
			{Tokens: []int32{0}, Past: 3, Blocks: appendCount(nil, width, width), Wanted: 1},
		})
		require.NoError(t, err)
	}
}
