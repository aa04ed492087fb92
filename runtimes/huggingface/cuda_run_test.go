package huggingface

import (
	"log/slog"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/speech"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/vision"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

var (
	cpuFP32  = graph.Target{Float: onnxpb.DataType_FLOAT}
	cudaFP32 = graph.Target{Float: onnxpb.DataType_FLOAT, CUDA: true}
	cudaFP16 = graph.Target{Float: onnxpb.DataType_FLOAT16, CUDA: true}
	cudaBF16 = graph.Target{Float: onnxpb.DataType_BFLOAT16, CUDA: true}
)

// subject is a model whose graphs we build, run without the engine or a codec.
type subject struct {
	*source.Model
	pipeline pipeline.Pipeline
	t        *testing.T
	// tower is the folder of the graph under test, if that is not the model's first.
	tower string
}

func newSubject(t *testing.T, files runtimes.Files) subject {
	s, p, err := new(runtime).open(t.Context(), runtimes.Spec{Files: files})
	require.NoError(t, err)
	return subject{Model: s, pipeline: p, t: t}
}

func (s subject) chooseTarget(dtype string, cuda bool) (graph.Target, error) {
	s.Spec.DType = dtype
	return convert.ChooseTarget(s.Model, s.pipeline, cuda, slog.Default())
}

func forEachBuilt(t *testing.T, test func(*testing.T, subject)) {
	for _, family := range []string{"tiny", "seq2seq", "encoders/tiny", "vision", "speech"} {
		configs, err := filepath.Glob(filepath.Join("testdata", family, "*", source.ConfigFile))
		require.NoError(t, err)
		require.NotEmpty(t, configs)
		for _, config := range configs {
			files := folder(filepath.Dir(config))
			built := newSubject(t, files).pipeline
			if _, isExport := built.(pipeline.Prebuilt); !isExport {
				t.Run(filepath.Base(string(files)), func(t *testing.T) { test(t, newSubject(t, files)) })
			}
			if p, sees := built.(*vision.Pipeline); sees && p.Text != nil {
				t.Run(filepath.Base(string(files))+"-text", func(t *testing.T) {
					s := newSubject(t, files)
					s.tower = arch.TextDir
					test(t, s)
				})
			}
		}
	}
}

// build returns a folder of graphs that is the caller's to change.
func (s subject) build(target graph.Target) string {
	host := orttest.Host(s.t)
	conversion := convert.Conversion{Source: s.Model, Builder: s.pipeline, Target: target, Store: store.New(host.CacheDir, 0), Logger: host.Logger}
	if conversion.Calibrates() {
		s.start("cpu")
	}
	converted, err := conversion.Graph(s.t.Context())
	require.NoError(s.t, err)
	s.t.Cleanup(converted.Release)
	return filepath.Join(converted.Dir, s.tower)
}

func (s subject) tokens(count int) []int32 {
	text := strings.Repeat("The old mill stood by the river Avon. In 1852, Anna sold 300 sacks of flour there!\nWho bought them? ", 12)
	ids, _ := s.Tokenizer.IDs(text, true)
	return append(ids[:count-1:count-1], ids[len(ids)-1])
}

// trial is one way to run a subject's graphs.
type trial struct {
	dir    string
	target graph.Target
	device string
	// kernels gives the session our operators, for a graph that was rewritten onto them.
	kernels bool
	// width replaces that of the output's rows, if it is set.
	width int
}

func (s subject) start(device string) ort.SessionOptions {
	started, err := ort.Start(s.t.Context(), orttest.Source(s.t), device)
	require.NoError(s.t, err)
	return ort.SessionOptions{Device: started, Threads: 1, RefuseFallback: true}
}

// run returns the rows of every output, for the same calls whatever the trial.
func (s subject) run(how trial) [][]float32 {
	if s.pipeline.Generates() {
		return s.runDecoder(how, s.decoderShape())
	}
	shape, batches := s.encoderBatches()
	if how.width > 0 {
		shape.Width = how.width
	}
	options := s.start(how.device)
	options.Kernels = how.kernels
	session, err := ort.Open(filepath.Join(how.dir, graph.ModelFile), options)
	require.NoError(s.t, err)
	defer session.Close()
	var results [][]float32
	for _, batch := range batches {
		rows, err := encoder.Graph{Session: session, Shape: shape}.Run(s.t.Context(), batch)
		require.NoError(s.t, err)
		results = append(results, rows...)
	}
	return results
}

func (s subject) decoderShape() graph.DecoderShape {
	if p, hears := s.pipeline.(*speech.Pipeline); hears {
		return p.Shape
	}
	return s.pipeline.(generate.Pipeline).Shape
}

// spectrogram is empty unless the model's source is one.
func spectrogram(shape graph.DecoderShape, seed int) []float32 {
	random, features := rand.New(rand.NewPCG(uint64(seed), 2)), make([]float32, shape.SourceFrames*shape.SourceBins)
	for i := range features {
		features[i] = 2*random.Float32() - 1
	}
	return features
}

func (s subject) encoderBatches() (graph.EncoderShape, [][]encoder.Sequence) {
	p, sees := s.pipeline.(*vision.Pipeline)
	switch {
	case !sees:
		return s.pipeline.(*encode.Pipeline).Shape, [][]encoder.Sequence{s.sequences(2), s.sequences(9, 80, 33), s.sequences(64, 64)}
	case s.tower != "":
		return p.Text.Shape, [][]encoder.Sequence{s.sequences(2), s.sequences(9, 60, 33), s.sequences(64, 64)}
	}
	random, images, patches := rand.New(rand.NewPCG(1, 2)), make([]encoder.Sequence, 6), p.Shape.Context
	if p.Patch == 0 {
		patches = p.Size.X * p.Size.Y
	}
	for i := range images {
		ids := make([]int32, p.Shape.Context)
		images[i] = encoder.Sequence{IDs: ids, Types: ids, Wanted: []int32{0}}
		for range patches * p.Shape.PatchValues {
			images[i].Patches = append(images[i].Patches, float32(random.NormFloat64()))
		}
	}
	return p.Shape, [][]encoder.Sequence{images[:1], images[1:4], images[4:]}
}

// runDecoder asks all that the engine does: a prompt whole and in chunks, ragged and
// mixed steps, a run with no logits, a resize, a fork and a block's second tenant.
func (s subject) runDecoder(how trial, shape graph.DecoderShape) (results [][]float32) {
	if how.width > 0 {
		shape.Vocabulary = how.width
	}
	options := s.start(how.device)
	options.Kernels = how.kernels
	model, err := decoder.Open(how.dir, shape, how.target, options)
	require.NoError(s.t, err)
	defer model.Close()
	must := func(err error) { require.NoError(s.t, err) }
	ids := s.tokens(128)
	if shape.SourceContext > 0 {
		ids = append([]int32{int32(s.Number(0, "decoder_start_token_id"))}, ids...)
	}
	// Each row has a run of blocks for its tokens, and another for its source.
	width := (128-1)/decoder.BlockSize(shape, how.target) + 1
	rows := make([]engine.Row, 2)
	admit := func(i, source int) {
		rows[i] = engine.Row{Blocks: blockRange(2*i*width, width), StateSlot: int32(i)}
		if shape.SourceContext > 0 {
			rows[i].Source, rows[i].SourceBlocks = s.tokens(source), blockRange((2*i+1)*width, width)
			if shape.SourceFrames > 0 {
				rows[i].Source, rows[i].Features = make([]int32, shape.SourceContext), spectrogram(shape, source)
			}
			must(model.Encode(&rows[i]))
		}
	}
	step := func(wanted int, counts ...int) {
		for i, count := range counts {
			rows[i].Past += len(rows[i].Tokens)
			rows[i].Tokens, rows[i].Wanted = ids[rows[i].Past+i/2:][:count], min(count, wanted)
		}
		logits, err := model.Run(rows[:len(counts)])
		must(err)
		results = slices.AppendSeq(results, slices.Chunk(slices.Clone(logits), shape.Vocabulary))
	}
	const all = math.MaxInt

	must(model.Resize(4 * width))
	must(model.States().Resize(3))
	admit(0, 64)
	admit(1, 7)
	step(all, 19)
	step(all, 1, 1)
	step(0, 2)
	if shape.SourceContext == 0 {
		step(all, 32, 1)
		step(1, 11, 4)
	}
	step(all, 1, 3)
	must(model.Resize(5 * width))
	fork, last := rows[0], (rows[0].Past+len(rows[0].Tokens))/decoder.BlockSize(shape, how.target)
	fork.Blocks = slices.Concat(fork.Blocks[:last], blockRange(4*width, width-last))
	must(model.Copy([]kv.Copy{{To: fork.Blocks[last], From: rows[0].Blocks[last]}}))
	fork.StateSlot = 2
	must(model.States().Copy([]kv.Copy{{To: 2, From: 0}}))
	rows = append(rows, fork)
	step(all, 1, 1, 1)
	admit(1, 99)
	step(all, 1, 3, 1)
	step(all, 1, 1, 1)
	return results
}

func (s subject) reference() [][]float32 {
	if vision.Suits(s.Model) {
		// Only our operators convolve otherwise than CUDA's graph does, and their answers are held to transformers'.
		target := graph.Target{Float: cpuFP32.Float, Kernels: true}
		return s.run(trial{dir: s.build(target), target: target, device: "cpu", kernels: true})
	}
	return s.run(trial{dir: s.build(cpuFP32), target: cpuFP32, device: "cpu"})
}

// tolerance bounds [relativeError]. bf16 has three bits fewer than fp16.
func (s subject) tolerance(target graph.Target) float64 {
	if s.Files == seq2seq("flan-t5") {
		// Its random attention is so sharp that transformers itself errs by 0.09 and 0.22 on these tokens.
		return map[graph.Target]float64{cudaFP16: 0.09, cudaBF16: 0.3}[target]
	}
	return map[graph.Target]float64{cudaFP16: 0.02, cudaBF16: 0.16}[target]
}

func assertNear(t *testing.T, want, got [][]float32, tolerance float64) {
	t.Helper()
	worst := relativeError(t, want, got)
	t.Logf("worst error %.4f of %.2f allowed", worst, tolerance)
	assert.True(t, worst <= tolerance, "an error of %v exceeds %v", worst, tolerance) //nolint:testifylint // NaN must fail.
}

// relativeError is the worst error as a share of its row's largest value, or of
// 1 if that is more. It is NaN if any value is.
func relativeError(t *testing.T, want, got [][]float32) (worst float64) {
	require.Len(t, got, len(want))
	for i, row := range want {
		require.Len(t, got[i], len(row))
		largest := float64(max(slices.Max(row), -slices.Min(row), 1))
		for j, value := range row {
			worst = max(worst, math.Abs(float64(got[i][j]-value))/largest)
		}
	}
	return worst
}
