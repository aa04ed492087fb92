//go:build integration && linux

package decoder

import (
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

var (
	cudaFP16 = graph.Target{Float: onnxpb.DataType_FLOAT16, CUDA: true}
	cudaBF16 = graph.Target{Float: onnxpb.DataType_BFLOAT16, CUDA: true}
)

func startGPU(t *testing.T) ort.Device {
	device, err := ort.Start(t.Context(), orttest.Source(t), "cuda")
	require.NoError(t, err)
	return device
}

// watched records what each step asks of the device, from one's end to the next one's.
// The stand-in computes nothing, so it also stands in for the shortlists' values.
type watched struct {
	*Fast
	gpu   *standin.GPU
	steps []standin.Events
}

func (w *watched) RunBeside(rows []engine.Row, meanwhile func()) (engine.Outcome, error) {
	outcome, err := w.Fast.RunBeside(rows, meanwhile)
	for i := range outcome.Shortlists {
		list := &outcome.Shortlists[i]
		for rank := range list.Tokens {
			list.Tokens[rank], list.Logits[rank], list.Total = int32(rank), -float32(rank), 1
		}
	}
	w.steps = append(w.steps, w.gpu.Take())
	return outcome, err
}

func generate(t *testing.T, model engine.Model, shape graph.DecoderShape, target graph.Target, requests ...engine.Request) {
	e := engine.New(model, engine.Options{
		MaxSequences: 64, MaxQueue: 64, MaxContext: shape.Context, MaxSource: shape.SourceContext, MaxTokens: 1 << 16, SteadyTokens: 1 << 13,
		PrefillTokens: 2048, BlockSize: BlockSize(shape, target), TokenBytes: TokenBytes(shape, target), Budget: memory.New(1 << 30),
		StateBytes: StateBytes(shape, target),
	})
	defer e.Close()
	job, err := e.Submit(t.Context(), requests)
	for err == nil {
		_, err = job.Next()
	}
	require.ErrorIs(t, err, io.EOF)
}

func greedy(shape graph.DecoderShape, rows, tokens int) []engine.Request {
	request := engine.Request{Prompt: []int32{5, 6, 7}, Sampling: sample.Options{MaxNewTokens: tokens}}
	if shape.SourceContext > 0 {
		request.Source, request.Prompt = request.Prompt, []int32{0}
	}
	return slices.Repeat([]engine.Request{request}, rows)
}

func TestStandInDecodesInOneLaunchAndTwoSmallCopies(t *testing.T) {
	for capability, targets := range map[int][]graph.Target{
		90: {cudaBF16, {Float: onnxpb.DataType_FLOAT16, CUDA: true, Bits: 4}},
		// The provider has no fused experts for 7.5, where a load's check turns them off.
		75: {
			{Float: onnxpb.DataType_FLOAT16, CUDA: true, PlainExperts: true},
			{Float: onnxpb.DataType_FLOAT, CUDA: true, PlainAttention: true, PlainExperts: true},
		},
	} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(gpu *standin.GPU) {
				for _, folder := range everyTinyModel(t) {
					for _, target := range targets {
						t.Run(filepath.Base(folder), func(t *testing.T) { assertSteadySteps(t, gpu, folder, target) })
					}
				}
			})
		})
	}
}

func assertSteadySteps(t *testing.T, gpu *standin.GPU, folder string, target graph.Target) {
	dir, shape := convert(t, folder, target)
	f, err := openUnchecked(dir, shape, target, ort.SessionOptions{Device: startGPU(t), Captures: true}.WithFusedProducts(true), true)
	require.NoError(t, err)
	defer f.Close()
	for _, rows := range []int{1, 17} {
		model := &watched{Fast: f, gpu: gpu}
		gpu.Take()
		generate(t, model, shape, target, greedy(shape, rows, 8)...)
		all := slices.Concat(append(model.steps, gpu.Take())...)
		require.Empty(t, all.Of("fault", "race", "stale"))
		assert.Len(t, all.Of("graph"), 1)
		assert.Len(t, all.Of("ungraph"), 1)
		for _, step := range model.steps[2:] {
			require.Equal(t, []string{"upload", "replay", "download", "wait"}, step.Kinds())
			assert.Less(t, step.Of("download").Bytes(), rows*1024)
		}
	}
}

// The provider chooses how to rank by the size of the vocabulary.
func TestStandInRanksVocabulariesOfEverySize(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		for _, vocabulary := range []int{40, 1000, 32128, 50257, 128256, 262144} {
			dir, shape := oneLayer(t, 64, vocabulary)
			f, err := openUnchecked(dir, shape, cudaFP16, ort.SessionOptions{Device: startGPU(t), Captures: true}, true)
			require.NoError(t, err)
			for _, rows := range []int{1, 20} {
				model := &watched{Fast: f, gpu: gpu}
				requests := greedy(shape, rows, 4)
				requests[0].Sampling.DoSample, requests[0].Sampling.Temperature = true, 1
				generate(t, model, shape, cudaFP16, requests...)
				assert.Empty(t, slices.Concat(model.steps...).Of("fault", "race", "stale"), vocabulary)
				if rows == 1 && vocabulary > 1024 {
					isSlow := func(e standin.Event) bool { return strings.Contains(e.Name, "RadixTopK") }
					assert.False(t, slices.ContainsFunc(model.steps[1], isSlow), "one block of threads would rank all %d tokens", vocabulary)
				}
				downloads := model.steps[3].Of("download")
				require.Len(t, downloads, 2)
				assert.Equal(t, 4*vocabulary, downloads[0].Bytes, "only the row that samples from all tokens")
			}
			require.NoError(t, f.Close())
		}
	})
}

func TestStandInCapturesAnewWhenMemoryMoves(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		dir, shape := convert(t, testdata+"/tiny/llama", cudaFP16)
		f, _, _ := openFast(t, dir, shape, cudaFP16, startGPU(t), fastpath.Picks)
		events := gpu.Watch(func() {
			require.NoError(t, f.rehearse(func(r *rehearsal) error {
				require.NoError(t, r.advance())
				for _, move := range []func(){
					func() {},
					func() { require.NoError(t, f.Resize(100)) },
					func() { require.NoError(t, f.results.start(1, 10*leastSlots)) },
				} {
					move()
					for range 3 {
						_, err := r.capture(t.Context())
						require.NoError(t, err)
					}
				}
				return nil
			}))
		})
		assert.Empty(t, events.Of("fault", "race", "stale"))
		assert.Len(t, events.Of("graph"), 3)
		assert.Len(t, events.Of("ungraph"), 3)
	})
}

func TestStandInTurnsOffWhatDisagreesOrFails(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		dir, shape := convert(t, testdata+"/tiny/llama", cudaFP16)
		// No kernel runs, so the shortlists are wrong, and a replay is as right as a launch.
		f, paths, log := openFast(t, dir, shape, cudaFP16, startGPU(t))
		assert.Equal(t, map[string]bool{"cuda_graphs": true, "device_picks": false}, paths.Enabled())
		assert.Regexp(t, `level=ERROR .* path=device_picks cause="the device sums`, log.String())

		t.Setenv("STANDIN_SPOILS_CAPTURES", "1")
		events := gpu.Watch(func() { generate(t, f, shape, cudaFP16, greedy(shape, 2, 5)...) })
		assert.Empty(t, events.Of("replay", "fault"))
		assert.False(t, paths.Enabled()["cuda_graphs"], "a capture that fails while serving")

		f, paths, log = openFast(t, dir, shape, cudaFP16, startGPU(t))
		assert.False(t, paths.Enabled()["cuda_graphs"], "one that fails at the load")
		assert.Contains(t, log.String(), "path=cuda_graphs")
		generate(t, f, shape, cudaFP16, greedy(shape, 2, 5)...)
	})
}

func TestStandInCapturesWhileOtherModelsLoadAndRun(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		dir, shape := convert(t, testdata+"/tiny/llama", cudaFP16)
		device := startGPU(t)
		events := gpu.Watch(func() {
			var models sync.WaitGroup
			for range 3 {
				models.Go(func() {
					for range 3 {
						f, paths, log := openFast(t, dir, shape, cudaFP16, device, fastpath.Picks)
						generate(t, f, shape, cudaFP16, greedy(shape, 3, 20)...)
						assert.True(t, paths.Enabled()["cuda_graphs"], log)
					}
				})
			}
			models.Wait()
		})
		assert.Empty(t, events.Of("fault"))
		assert.NotEmpty(t, events.Of("replay"))
	})
}
