package decoder

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

// poison is a NaN in every float type, when every byte is one.
const poison = 0xff

func build(t *testing.T, folder string) (dir string, shape graph.DecoderShape) {
	text, err := os.ReadFile(filepath.Join(folder, "config.json"))
	require.NoError(t, err)
	var config map[string]any
	require.NoError(t, json.Unmarshal(text, &config))
	model, err := arch.Read(config)
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(folder, "*.safetensors"))
	require.NoError(t, err)
	var files []weights.File
	for _, path := range paths {
		files = append(files, weights.File{Name: path, Path: path})
	}
	checkpoint, err := weights.Open(files)
	require.NoError(t, err)
	defer checkpoint.Close()
	dir = t.TempDir()
	require.NoError(t, model.Convert(t.Context(), checkpoint, graph.Target{Float: onnxpb.DataType_FLOAT16, CUDA: true}, dir))
	return dir, model.Shape
}

// tails are the bytes of each head of a slot from a token on.
func (c *cache) tails(slot, token int) (tails [][]byte) {
	for _, tensor := range c.tensors {
		for head := range c.shape.KVHeads {
			at := place{tensor, c.capacity, slot}
			tails = append(tails, ort.Elements[byte](tensor)[c.offset(at, head, token):c.offset(at, head+1, 0)])
		}
	}
	return tails
}

func (c *cache) poisonPast(live []int) {
	for slot, tokens := range slices.Concat(live, make([]int, c.slots-len(live))) {
		for _, tail := range c.tails(slot, tokens) {
			copy(tail, slices.Repeat([]byte{poison}, len(tail)))
		}
	}
}

func (c *cache) isZeroPast(slot, token int) bool {
	return !slices.ContainsFunc(slices.Concat(c.tails(slot, token)...), func(b byte) bool { return b != 0 })
}

func openOnCPU(t *testing.T, dir string, shape graph.DecoderShape, dense bool) *Decoder {
	device, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	d, err := Open(dir, shape, onnxpb.DataType_FLOAT16, ort.SessionOptions{Device: device})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	if d.cache.dense = dense; d.sources != nil {
		d.sources.dense = dense
	}
	return d
}

func sizeOf(shape graph.DecoderShape, slots, tokens int) engine.CacheSize {
	return engine.CacheSize{Slots: slots, Tokens: tokens, Source: min(tokens, shape.SourceContext)}
}

// admit reads the tokens from first on into a slot, and as many as its source.
func admit(t *testing.T, d *Decoder, slot int, first int32, count int) {
	tokens := appendPositions(nil, int(first), count)
	if d.sources != nil {
		require.NoError(t, d.Encode(slot, tokens))
	}
	for i := range tokens {
		_, err := d.Prefill(slot, i, tokens[i:i+1], false)
		require.NoError(t, err)
	}
}

// Whatever is not a live token is made NaN before each move, so one wrong byte
// of a copy shows. The moved sequences must go on as ones that never moved.
func TestMovesKeepLiveTokensByEitherRoute(t *testing.T) {
	configs, err := filepath.Glob("../../../huggingface/testdata/tiny/*/config.json")
	require.NoError(t, err)
	seq2seq, err := filepath.Glob("../../../huggingface/testdata/seq2seq/*/config.json")
	require.NoError(t, err)
	require.NotEmpty(t, seq2seq)
	for _, config := range append(configs, seq2seq...) {
		t.Run(filepath.Base(filepath.Dir(config)), func(t *testing.T) {
			dir, shape := build(t, filepath.Dir(config))
			decode := func(d *Decoder, cached []int, tokens ...int32) []float32 {
				logits, err := d.Decode(cached, tokens)
				require.NoError(t, err)
				return logits
			}
			still := openOnCPU(t, dir, shape, false)
			require.NoError(t, still.Resize(sizeOf(shape, 3, 16), nil))
			for slot, count := range []int{5, 12, 5} {
				admit(t, still, slot, int32(count), count)
			}
			decode(still, []int{5, 12, 5}, 7, 8, 7)
			want := decode(still, []int{6, 13, 6}, 9, 9, 9)

			for _, dense := range []bool{false, true} {
				d := openOnCPU(t, dir, shape, dense)
				poisonPast := func(live ...int) {
					if d.cache.poisonPast(live); d.sources != nil {
						d.sources.poisonPast(d.sources.lengths)
					}
				}
				require.NoError(t, d.Resize(sizeOf(shape, 2, 12), nil))
				poisonPast()
				admit(t, d, 0, 5, 5)
				admit(t, d, 1, 12, 12)
				require.NoError(t, d.Resize(sizeOf(shape, 5, 40), []int{5, 12}))
				poisonPast(5, 12)
				require.NoError(t, d.Copy(2, 0, 0, 5))
				decode(d, []int{5, 12, 5}, 7, 8, 3)
				poisonPast(6, 13, 5)
				require.NoError(t, d.Copy(2, 0, 5, 6))
				require.NoError(t, d.Resize(sizeOf(shape, 3, 16), []int{6, 13, 6}))
				assert.Equal(t, want, decode(d, []int{6, 13, 6}, 9, 9, 9))
			}
		})
	}
}

// CUDA's attention with a bias, which T5 has, reads to the longest row's length.
func TestADenseCacheHasZerosPastASequence(t *testing.T) {
	dir, shape := build(t, "../../../huggingface/testdata/seq2seq/t5")
	d := openOnCPU(t, dir, shape, true)
	require.NoError(t, d.Resize(sizeOf(shape, 2, 16), nil))
	d.cache.poisonPast(nil)
	admit(t, d, 0, 5, 4)
	assert.True(t, d.cache.isZeroPast(0, 4), "a slot's second tenant")
	require.NoError(t, d.Copy(1, 0, 0, 4))
	assert.True(t, d.cache.isZeroPast(1, 4), "a sequence that moved")
	require.NoError(t, d.Resize(sizeOf(shape, 3, 32), []int{4, 4}))
	assert.True(t, d.cache.isZeroPast(1, 4) && d.cache.isZeroPast(2, 0), "a new cache")
	assert.False(t, d.cache.isZeroPast(1, 3))
}
