//go:build integration && linux

package huggingface

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestRealModelsStayInFP16Range(t *testing.T) { forEachReal(t, staysInFP16Range) }

func TestRealModelsAgreeWithFP32WhenRounded(t *testing.T) {
	forEachReal(t, func(t *testing.T, s subject) {
		assertNear(t, s.reference(), s.rounded(cudaFP16), s.tolerance(cudaFP16))
	})
}

// assertSound finds what CUDA would refuse, what would race, what was not freed
// and any use of the first GPU, since these tests ask for the second.
func assertSound(t *testing.T, events standin.Events) {
	t.Helper()
	assert.NotEmpty(t, events.Of("launch"))
	assert.Empty(t, events.Of("fault", "race"))
	assert.Equal(t, events.Of("allocate").Bytes(), events.Of("free").Bytes())
	assert.Empty(t, slices.DeleteFunc(events, func(e standin.Event) bool { return e.Device == 1 }))
}

func (s subject) runOnStandIn(gpu *standin.GPU, target graph.Target) (dir string) {
	dir = s.build(target)
	assertSound(s.t, gpu.Watch(func() { s.run(trial{dir: dir, target: target, device: "cuda:1"}) }))
	return dir
}

const kernelListHeader = `# What ONNX Runtime's CUDA provider took from our graphs and ran, as
# operator@version(inputs) outputs. To write it anew:
#   UPDATE=1 go test -tags integration -run StandInPlacesEveryOperator ./runtimes/huggingface
`

func TestStandInPlacesEveryOperator(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		var signatures []string
		forEachBuilt(t, func(t *testing.T, s subject) {
			for _, target := range s.cudaTargets() {
				for _, g := range readGraphs(t, s.runOnStandIn(gpu, target)) {
					signatures = append(signatures, g.signatures()...)
				}
			}
		})
		slices.Sort(signatures)
		list := kernelListHeader + strings.Join(slices.Compact(signatures), "\n") + "\n"
		if os.Getenv("UPDATE") != "" && !t.Failed() {
			require.NoError(t, os.WriteFile(kernelList, []byte(list), 0o644))
		}
		stored, err := os.ReadFile(kernelList)
		require.NoError(t, err)
		assert.Equal(t, string(stored), list)
	})
}

// Unfused attention would hold a score for every pair of tokens, and these models read tens of thousands.
func TestStandInFusesTheAttentionOfADecoderThatEmbeds(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		s := newSubject(t, tinyEncoder("sentences-qwen3"))
		for target, kernel := range map[graph.Target]string{cudaFP16: "flash_fwd", cudaBF16: "attention_kernel_batched"} {
			launches := gpu.Watch(func() { s.run(trial{dir: s.build(target), device: "cuda:1"}) }).Of("launch")
			fused := slices.DeleteFunc(launches, func(e standin.Event) bool { return !strings.Contains(e.Name, kernel) })
			assert.Len(t, fused, 3*s.Number(0, "num_hidden_layers"), "one for each layer of each batch, in %v", target.Float)
		}
	})
}

func TestStandInStepsMoveOnlyIDsUpAndLogitsDown(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		forEachBuilt(t, func(t *testing.T, s subject) {
			p, generates := s.pipeline.(generate.Pipeline)
			if !generates && s.pipeline.Generates() {
				events := gpu.Watch(func() { s.run(trial{dir: s.build(cudaFP16), target: cudaFP16, device: "cuda:1"}) })
				assert.Less(t, events.Of("download").Bytes(), 64*4*s.decoderShape().Vocabulary, "only logits, and no spectrogram's states")
				return
			} else if !generates {
				events := gpu.Watch(func() { s.run(trial{dir: s.build(cudaFP16), device: "cuda:1"}) })
				assert.Len(t, events.Of("download"), 3, "one for each batch")
				return
			}
			model, err := decoder.Open(s.build(cudaFP16), p.Shape, cudaFP16, s.start("cuda:1"))
			require.NoError(t, err)
			defer model.Close()
			blockSize := decoder.BlockSize(p.Shape, cudaFP16)
			blockBytes := int64(blockSize) * decoder.TokenBytes(p.Shape, cudaFP16)
			events := gpu.Watch(func() { require.NoError(t, model.Resize(6)) })
			assert.EqualValues(t, 6*blockBytes, events.Of("allocate").Bytes())
			require.NoError(t, model.States().Resize(3))
			var rows []engine.Row
			for i, past := range []int{9, 30, 4} {
				rows = append(rows, engine.Row{Tokens: []int32{5}, Past: past, Blocks: blockRange(i, 1), StateSlot: int32(i), Wanted: 1})
				if p.Shape.SourceContext > 0 {
					rows[i].Source, rows[i].SourceBlocks = s.tokens(5+i), blockRange(3+i, 1)
					events = gpu.Watch(func() { require.NoError(t, model.Encode(&rows[i])) })
					assert.Empty(t, events.Of("download"))
					assert.Less(t, events.Of("copy").Bytes(), 100, "a source is written in place")
				}
			}
			// Only PagedAttention takes a prompt in the same run.
			if !p.Shape.Gathers(cudaFP16) && p.Shape.State.Layers == 0 {
				rows[0].Tokens = s.tokens(12)
			}

			events = gpu.Watch(func() { _, err = model.Run(rows) })
			require.NoError(t, err)
			assert.Equal(t, standin.Events{{Kind: "download", Device: 1, Bytes: 4 * len(rows) * p.Shape.Vocabulary}}, events.Of("download"))
			assert.Len(t, events.Of("upload"), 1)
			assert.Less(t, events.Of("upload").Bytes(), 1024)
			assert.Less(t, events.Of("copy").Bytes(), 100, "the cache is updated in place")
			if !p.Shape.Gathers(cudaFP16) {
				flashes := slices.DeleteFunc(events.Of("launch"), func(e standin.Event) bool { return !strings.Contains(e.Name, "flash_fwd") })
				assert.Len(t, flashes, p.Shape.Layers+p.Shape.Borrowers)
			}

			events = gpu.Watch(func() { require.NoError(t, model.Copy([]kv.Copy{{To: 2, From: 1}, {To: 0, From: 1}})) })
			assert.Equal(t, 2*blockBytes, int64(events.Of("copy").Bytes()))
			assert.Len(t, events.Of("wait"), 1)
		})
	})
}

// Attention that copies keys must not pad many short rows to one long one.
func TestStandInBoundsTheMemoryOfAMixedStep(t *testing.T) {
	for _, capability := range []int{75, 90} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(gpu *standin.GPU) {
				for _, repository := range []string{"HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"} {
					s := newSubject(t, snapshot(t, repository))
					shape := s.pipeline.(generate.Pipeline).Shape
					model, err := decoder.Open(s.build(cudaFP16), shape, cudaFP16, s.start("cuda:1"))
					require.NoError(t, err)
					const length = 4096
					table := blockRange(0, length/decoder.BlockSize(shape, cudaFP16))
					require.NoError(t, model.Resize(len(table)))
					rows := slices.Repeat([]engine.Row{{Tokens: []int32{5}, Past: 9, Blocks: table, Wanted: 1, Source: make([]int32, 9), SourceBlocks: table}}, 256)
					rows[3].Past, rows[4].Past, rows[4].Tokens, rows[5].Source = length-1, length/2, make([]int32, length/2), make([]int32, length)
					events := gpu.Watch(func() { _, err = model.Run(rows) })
					require.NoError(t, err)
					assert.Empty(t, events.Of("fault", "race"))
					assert.Less(t, events.Of("allocate").Bytes(), 1<<30, "%s: padding every row would take 2 GiB", repository)
					require.NoError(t, model.Close())
				}
			})
		})
	}
}

func TestStandInServesThroughTheEngine(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		for _, files := range []folder{tiny("llama"), tiny("qwen3_5"), seq2seq("t5"), seq2seq("bart")} {
			assertSound(t, gpu.Watch(func() {
				model, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Device: "cuda:1"})
				require.NoError(t, err)
				defer model.Close()
				for beams := 1; beams <= 3; beams += 2 {
					generations, err := (&generator{model.(*generate.Model)}).try(t.Context(), v2.Parameters{"num_beams": beams, "min_new_tokens": 70, "max_new_tokens": 70},
						"Rain", "The old mill stood by the river Avon.")
					require.NoError(t, err)
					assert.Len(t, generations[1].Tokens, 70)
				}
			}))
		}
	})
}

func TestStandInKeepsABF16CheckpointInBF16WhereTheGPUHasIt(t *testing.T) {
	for capability, want := range map[int]string{75: "fp16", 80: "bf16"} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(*standin.GPU) {
				// The second is stored in fp16, and the third overflows it.
				for files, dtype := range map[folder]string{tiny("llama"): want, tiny("llama2-linear"): "fp16", tiny("gemma4"): strings.Replace(want, "fp16", "fp32", 1)} {
					host, spec := orttest.Host(t), runtimes.Spec{Files: files, Device: "cuda:1", DType: "auto"}
					conversions := countConversions(&host)
					require.NoError(t, New(host, Options{}).(runtimes.Preparer).Prepare(t.Context(), spec, ""))
					loadOn(t, host, spec)
					spec.DType = dtype
					loadOn(t, host, spec)
					assert.Equal(t, 1, conversions(), "auto and %s share a graph", spec.DType)
				}
			})
		})
	}
}

func TestStandInReportsWhatAnExportLeavesToTheCPU(t *testing.T) {
	standin.Run(t, 90, func(*standin.GPU) {
		var log strings.Builder
		host := orttest.Host(t)
		host.Logger = slog.New(slog.NewTextHandler(&log, nil))
		model, err := New(host, Options{}).Load(t.Context(), runtimes.Spec{Files: tinyEncoder("export-electra-states"), Device: "cuda"})
		require.NoError(t, err)
		require.NoError(t, model.Close())
		assert.Regexp(t, `INFO msg="some operators run on the CPU.* on_cpu=".*Gather \(\d+\)`, log.String())

		s := newSubject(t, tiny("llama"))
		// CUDA has no product of integers.
		g := readGraphs(t, s.build(cudaFP16))[0]
		g.Output = append(g.Output, &onnxpb.ValueInfo{Name: new(g.add("MatMul", "square", []string{graph.InputTokens, graph.InputTokens}, "", 0))})
		g.save(t)
		session, err := ort.Open(g.path, ort.SessionOptions{Device: s.start("cuda").Device})
		require.NoError(t, err)
		defer session.Close()
		onCPU, err := session.OnCPU()
		require.NoError(t, err)
		assert.True(t, onCPU.Multiplies(), onCPU)
	})
}

func TestStandInRefusesWhatCannotRun(t *testing.T) {
	standin.Run(t, 75, func(*standin.GPU) {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: tiny("llama"), Device: "cuda", DType: "bf16"})
		require.ErrorContains(t, err, "bf16 needs compute capability 8.0, and the Stand-in GPU has 7.5")

		s := newSubject(t, tiny("llama"))
		shape := s.pipeline.(generate.Pipeline).Shape

		// The CPU has this one only in fp32, so it lands there behind casts.
		dir := s.build(cudaFP16)
		g := readGraphs(t, dir)[0]
		for _, node := range g.Node {
			if node.GetOpType() == "QuickGelu" {
				node.OpType, node.Domain, node.Attribute = new("Hardmax"), nil, nil
			}
		}
		g.save(t)
		_, err = decoder.Open(dir, shape, cudaFP16, s.start("cuda"))
		require.ErrorContains(t, err, fmt.Sprintf("would run on the CPU, since this ONNX Runtime has no CUDA kernel for them in this dtype: Hardmax (%d)", shape.Layers))
	})
}
