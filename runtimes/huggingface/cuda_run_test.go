package huggingface

import (
	"log/slog"
	"math"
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
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

var (
	cpuFP32  = graph.Target{Float: onnxpb.DataType_FLOAT}
	cudaFP16 = graph.Target{Float: onnxpb.DataType_FLOAT16, CUDA: true}
	cudaBF16 = graph.Target{Float: onnxpb.DataType_BFLOAT16, CUDA: true}
)

// subject is a model whose graphs we build, run without the engine or a codec.
type subject struct {
	*source.Model
	pipeline pipeline.Pipeline
	t        *testing.T
}

func newSubject(t *testing.T, files runtimes.Files) subject {
	s, p, err := new(runtime).open(t.Context(), runtimes.Spec{Files: files})
	require.NoError(t, err)
	return subject{s, p, t}
}

func (s subject) chooseTarget(dtype string, cuda bool) (graph.Target, error) {
	s.Spec.DType = dtype
	return convert.ChooseTarget(s.Model, s.pipeline, cuda, slog.Default())
}

func forEachBuilt(t *testing.T, test func(*testing.T, subject)) {
	for _, family := range []string{"tiny", "seq2seq", "encoders/tiny"} {
		configs, err := filepath.Glob(filepath.Join("testdata", family, "*", source.ConfigFile))
		require.NoError(t, err)
		require.NotEmpty(t, configs)
		for _, config := range configs {
			files := folder(filepath.Dir(config))
			if _, isExport := newSubject(t, files).pipeline.(pipeline.Prebuilt); !isExport {
				t.Run(filepath.Base(string(files)), func(t *testing.T) { test(t, newSubject(t, files)) })
			}
		}
	}
}

// build returns a folder of graphs that is the caller's to change.
func (s subject) build(target graph.Target) string {
	host := orttest.Host(s.t)
	conversion := convert.Conversion{Source: s.Model, Builder: s.pipeline, Target: target, Store: store.New(host.CacheDir, 0), Logger: host.Logger}
	converted, err := conversion.Graph(s.t.Context())
	require.NoError(s.t, err)
	s.t.Cleanup(converted.Release)
	return converted.Dir
}

func (s subject) tokens(count int) []int32 {
	text := strings.Repeat("The old mill stood by the river Avon. In 1852, Anna sold 300 sacks of flour there!\nWho bought them? ", 12)
	ids, _ := s.Tokenizer.IDs(text, true)
	return append(ids[:count-1:count-1], ids[len(ids)-1])
}

// trial is one way to run a subject's graphs.
type trial struct {
	dir    string
	float  onnxpb.DataType
	device string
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
	if p, generates := s.pipeline.(generate.Pipeline); generates {
		return s.runDecoder(how, p.Shape)
	}
	shape := s.pipeline.(*encode.Pipeline).Shape
	if how.width > 0 {
		shape.Width = how.width
	}
	session, err := ort.Open(filepath.Join(how.dir, graph.ModelFile), s.start(how.device))
	require.NoError(s.t, err)
	defer session.Close()
	var results [][]float32
	for _, lengths := range [][]int{{2}, {9, 80, 33}, {64, 64}} {
		var batch []encoder.Sequence
		for _, length := range lengths {
			batch = append(batch, encoder.Sequence{IDs: s.tokens(length), Types: make([]int32, length)})
		}
		rows, err := encoder.Graph{Session: session, Shape: shape}.Run(s.t.Context(), batch)
		require.NoError(s.t, err)
		results = append(results, rows...)
	}
	return results
}

// runDecoder asks all that the engine does: a prompt whole and in chunks, ragged
// steps, a resize, a fork, a beam's tail and a slot's second tenant.
func (s subject) runDecoder(how trial, shape graph.DecoderShape) (rows [][]float32) {
	if how.width > 0 {
		shape.Vocabulary = how.width
	}
	model, err := decoder.Open(how.dir, shape, how.float, s.start(how.device))
	require.NoError(s.t, err)
	defer model.Close()
	must := func(err error) { require.NoError(s.t, err) }
	keep := func(logits []float32, err error) {
		must(err)
		rows = slices.AppendSeq(rows, slices.Chunk(slices.Clone(logits), shape.Vocabulary))
	}
	ids, cached := s.tokens(128), []int{0, 0}
	if shape.SourceContext > 0 {
		ids = append([]int32{int32(s.Number(0, "decoder_start_token_id"))}, ids...)
	}
	admit := func(slot, source int, chunks ...int) {
		if cached[slot] = 0; shape.SourceContext > 0 {
			must(model.Encode(slot, s.tokens(source)))
			chunks = slices.Repeat([]int{1}, chunks[0])
		}
		for _, chunk := range chunks {
			keep(model.Prefill(slot, cached[slot], ids[cached[slot]:][:chunk], true))
			cached[slot] += chunk
		}
	}
	step := func() {
		var tokens []int32
		for slot, length := range cached {
			tokens = append(tokens, ids[length+slot])
		}
		keep(model.Decode(cached, tokens))
		for slot := range cached {
			cached[slot]++
		}
	}

	must(model.Resize(engine.CacheSize{Slots: 2, Tokens: 64, Source: min(64, shape.SourceContext)}, nil))
	admit(0, 64, 19, 32, 11)
	admit(1, 7, 1, 4)
	step()
	must(model.Resize(engine.CacheSize{Slots: 4, Tokens: 100, Source: min(128, shape.SourceContext)}, cached))
	fork := cached[0]
	must(model.Copy(2, 0, 0, fork))
	cached = append(cached, fork)
	step()
	step()
	must(model.Copy(0, 2, fork, cached[2]))
	admit(1, 99, 3)
	step()
	return rows
}

func (s subject) reference() [][]float32 {
	return s.run(trial{dir: s.build(cpuFP32), float: cpuFP32.Float, device: "cpu"})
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
