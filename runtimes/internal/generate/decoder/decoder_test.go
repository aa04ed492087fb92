package decoder

import (
	"encoding/json"
	"errors"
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
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

const testdata = "../../../huggingface/testdata"

var (
	paged    = graph.Target{Float: onnxpb.DataType_FLOAT, Kernels: true}
	narrow   = graph.Target{Float: onnxpb.DataType_FLOAT, Kernels: true, Bits: 8}
	gathered = graph.Target{Float: onnxpb.DataType_FLOAT}
)

func everyTinyModel(t *testing.T) (folders []string) {
	for _, family := range []string{"tiny", "seq2seq"} {
		configs, err := filepath.Glob(filepath.Join(testdata, family, "*", "config.json"))
		require.NoError(t, err)
		require.NotEmpty(t, configs)
		for _, config := range configs {
			folders = append(folders, filepath.Dir(config))
		}
	}
	return folders
}

func convert(t *testing.T, folder string, target graph.Target) (dir string, _ graph.DecoderShape) {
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
	require.NoError(t, model.Convert(t.Context(), checkpoint, target, dir))
	if !target.CUDA {
		_, err = ort.Start(t.Context(), orttest.Source(t), "cpu")
		require.NoError(t, err)
	}
	return dir, model.Shape
}

func open(t *testing.T, folder string, target graph.Target) *Decoder {
	dir, shape := convert(t, folder, target)
	d, err := Open(dir, shape, target, ort.SessionOptions{Kernels: target.Kernels})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// poison fills blocks with a NaN of every float type.
func (c *cache) poison(blocks ...int) {
	for i, tensor := range c.tensors {
		for _, block := range blocks {
			copy(ort.Elements[byte](tensor)[c.bytes(i, block):], slices.Repeat([]byte{0xff}, c.bytes(i, 1)))
		}
	}
}

func (s *states) poison() {
	for _, tensor := range s.tensors {
		copy(ort.Elements[byte](tensor), slices.Repeat([]byte{0xff}, tensor.Size()))
	}
}

// text is a sequence, and its source if the model takes one.
type text struct{ tokens, source []int32 }

// alone gives the logits after each token, one token in a run, in blocks that follow each other.
func (x text) alone(t *testing.T, d *Decoder) (logits [][]float32) {
	require.NoError(t, errors.Join(d.Resize(8), d.States().Resize(1)))
	row := engine.Row{Blocks: []int32{0, 1, 2, 3}, Wanted: 1, Source: x.source, SourceBlocks: []int32{4, 5, 6, 7}}
	if d.source != nil {
		require.NoError(t, d.Encode(&row))
	}
	for row.Past = range x.tokens {
		row.Tokens = x.tokens[row.Past:][:1]
		next, err := d.Run([]engine.Row{row})
		require.NoError(t, err)
		logits = append(logits, slices.Clone(next))
	}
	require.NoError(t, d.Resize(0))
	return logits
}

// runCrowded asks all that the engine does, in scattered blocks that start as NaN. The model,
// whose memory is the owner's, must give what plain does for each sequence alone.
func runCrowded(t *testing.T, plain *Decoder, d engine.Model, owner *Decoder, assertSame func(want, got []float32)) {
	type sequence struct {
		text
		want                 [][]float32
		blocks, sourceBlocks []int32
		slot                 int32
	}
	long := &sequence{text: text{appendCount(nil, 3, 80), appendCount(nil, 9, 70)}, blocks: []int32{5, 0, 3}, sourceBlocks: []int32{7, 1, 4}}
	short := &sequence{text: text{appendCount(nil, 40, 9), appendCount(nil, 20, 3)}, blocks: []int32{2}, sourceBlocks: []int32{6}, slot: 1}
	fork := &sequence{text: text{appendCount(long.tokens[:45:45], 11, 30), long.source}, blocks: []int32{5, 9, 8}, sourceBlocks: long.sourceBlocks, slot: 2}
	for _, s := range []*sequence{long, short, fork} {
		s.want = s.alone(t, plain)
	}
	var want []float32
	row := func(s *sequence, past, count, wanted int) engine.Row {
		want = append(want, slices.Concat(s.want[past+count-wanted:past+count]...)...)
		return engine.Row{Tokens: s.tokens[past:][:count], Past: past, Wanted: wanted, Blocks: s.blocks, StateSlot: s.slot, Source: s.source, SourceBlocks: s.sourceBlocks}
	}
	step := func(rows ...engine.Row) {
		got, err := d.Run(rows)
		require.NoError(t, err)
		require.Len(t, got, len(want))
		if len(want) > 0 {
			assertSame(want, got)
		}
		want = nil
	}

	cache, states := &owner.cache, &owner.states
	require.NoError(t, errors.Join(d.Resize(8), states.Resize(2)))
	cache.poison(0, 1, 2, 3, 4, 5, 6, 7)
	states.poison()
	if plain.source != nil {
		require.NoError(t, d.Encode(new(row(long, 0, 1, 0))))
		require.NoError(t, d.Encode(new(row(short, 0, 1, 0))))
	}
	step(row(long, 0, 7, 0), row(short, 0, 1, 0))
	step(row(short, 1, 1, 1), row(long, 7, 38, 20))
	require.NoError(t, errors.Join(d.Resize(1000), states.Resize(100)))
	cache.poison(8, 9)
	require.NoError(t, errors.Join(d.Copy([]kv.Copy{{To: 9, From: 0}}), states.Copy([]kv.Copy{{To: 2, From: 0}})))
	step(row(long, 45, 1, 1), row(short, 2, 3, 3), row(fork, 45, 1, 1))
	step(row(short, 5, 1, 1))
	require.NoError(t, errors.Join(d.Resize(10), states.Resize(3)))
	step(row(fork, 46, 25, 1), row(long, 46, 1, 0), row(short, 6, 1, 1))
	if len(states.shapes) > 0 { // A state cannot go back, but it can start over. Five rows are padded to six.
		step(row(short, 0, 4, 1), row(long, 47, 32, 2), row(fork, 71, 1, 1))
		require.NoError(t, states.Resize(5))
		again := func(block, slot int32) *sequence {
			return &sequence{text: long.text, want: long.want, blocks: []int32{block}, slot: slot}
		}
		for past := range 3 {
			step(row(short, 4+past, 1, 1), row(fork, 72+past, 1, 1), row(again(1, 0), past, 1, 1), row(again(4, 3), past, 1, 1), row(again(6, 4), past, 1, 1))
		}
		return
	}
	step(row(fork, 46, 25, 1), row(long, 46, 1, 0), row(short, 6, 1, 1))
	// Drafts were refused, and are written over.
	step(row(short, 3, 1, 1), row(long, 47, 33, 2), row(fork, 60, 1, 1))
}

func TestARowIsTheSameAloneAndInAnyStep(t *testing.T) {
	for _, folder := range everyTinyModel(t) {
		for name, target := range map[string]graph.Target{"paged": paged, "narrow": narrow} {
			t.Run(filepath.Base(folder)+"/"+name, func(t *testing.T) {
				d := open(t, folder, target)
				runCrowded(t, d, d, d, func(want, got []float32) { require.True(t, slices.Equal(want, got)) })
			})
		}
		// ONNX Runtime's products sum in an order that depends on their sizes.
		t.Run(filepath.Base(folder)+"/gathered", func(t *testing.T) {
			d := open(t, folder, gathered)
			for _, *d.limits = range []limits{*d.limits, {keys: 60, scores: 500}} {
				runCrowded(t, d, d, d, func(want, got []float32) { require.InDeltaSlice(t, want, got, 1e-3) })
			}
		})
	}
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	d := open(t, testdata+"/tiny/llama", paged)
	require.NoError(t, d.Resize(1))
	rows := []engine.Row{{Tokens: []int32{5}, Blocks: []int32{0}, Wanted: 1}}
	var err error
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		_, err = d.Run(rows)
		rows[0].Past++
	}))
	require.NoError(t, err)
}

func TestRowsOutsideTheCacheAreRefused(t *testing.T) {
	d := open(t, testdata+"/seq2seq/bart", gathered)
	require.NoError(t, d.Resize(2))
	for want, spoil := range map[string]func(*engine.Row){
		"has 0 tokens":                   func(r *engine.Row) { r.Tokens = nil },
		"after -1":                       func(r *engine.Row) { r.Past = -1 },
		"after 100000":                   func(r *engine.Row) { r.Past = 100000 },
		"wants logits for 2":             func(r *engine.Row) { r.Wanted = 2 },
		"cannot hold 33 tokens":          func(r *engine.Row) { r.Past = 32 },
		"cannot hold 0 tokens":           func(r *engine.Row) { r.Source = nil },
		"block 2 is outside a cache of":  func(r *engine.Row) { r.Blocks[0] = 2 },
		"block -1 is outside a cache of": func(r *engine.Row) { r.SourceBlocks[0] = -1 },
	} {
		row := engine.Row{Tokens: []int32{5}, Blocks: []int32{0}, Source: []int32{6}, SourceBlocks: []int32{1}}
		spoil(&row)
		_, err := d.Run([]engine.Row{row})
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, d.Encode(&engine.Row{Source: []int32{6}, SourceBlocks: []int32{2}}), "block 2 is outside")
	require.ErrorContains(t, d.Copy([]kv.Copy{{To: 2, From: 0}}), "overruns")
}

func TestAFailedResizeLeavesAnEmptyCacheThatWorks(t *testing.T) {
	d := open(t, testdata+"/tiny/llama", paged)
	x := text{tokens: []int32{5, 6}}
	want := x.alone(t, d)
	require.NoError(t, d.Resize(8))
	require.ErrorContains(t, d.Resize(1<<45), "cannot allocate")
	assert.Empty(t, d.cache.tensors)
	assert.Equal(t, want, x.alone(t, d))
}

func TestASlotOutsideTheStateIsRefused(t *testing.T) {
	d := open(t, testdata+"/tiny/lfm2", gathered)
	require.NoError(t, errors.Join(d.Resize(1), d.States().Resize(2)))
	for _, slot := range []int32{-1, 2} {
		_, err := d.Run([]engine.Row{{Tokens: []int32{5}, Blocks: []int32{0}, StateSlot: slot}})
		require.ErrorContains(t, err, "outside a state of 2")
	}
	require.ErrorContains(t, d.States().Resize(1<<45), "cannot allocate")
	assert.Empty(t, d.states.tensors)
}
