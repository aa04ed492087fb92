//go:build integration && linux

package huggingface

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
	v2 "github.com/ortserve/ortserve/v2"
)

// onGPU is a model on the stand-in, and its log.
type onGPU struct {
	runtimes.Model
	t   *testing.T
	log *strings.Builder
}

func tryOnGPU(t *testing.T, host runtimes.Host, spec runtimes.Spec) (onGPU, error) {
	m := onGPU{t: t, log: new(strings.Builder)}
	host.Logger, spec.Name, spec.Device = slog.New(slog.NewTextHandler(m.log, nil)), "m", "cuda:1"
	model, err := New(host, Options{}).Load(t.Context(), spec)
	m.Model = model
	return m, err
}

func loadOnGPU(t *testing.T, spec runtimes.Spec) onGPU {
	t.Helper()
	m, err := tryOnGPU(t, orttest.Host(t), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func (m onGPU) paths() map[string]bool { return m.Model.(runtimes.Counter).Counts().FastPaths }

// read puts so many texts of about 70 tokens through the model.
func (m onGPU) read(texts int) error {
	if g, generates := m.Model.(*generate.Model); generates {
		prompts := slices.Repeat([]string{strings.Repeat("The old mill stood by the river Avon. ", 3)}, texts)
		_, err := (&generator{g}).try(m.t.Context(), v2.Parameters{"max_new_tokens": 2}, prompts...)
		return err
	}
	batch := slices.Repeat([]encoder.Sequence{{IDs: make([]int32, 70), Types: make([]int32, 70)}}, texts)
	_, err := m.Model.(*encode.Model).Batcher.Run(m.t.Context(), batch)
	return err
}

func (m onGPU) launches(gpu *standin.GPU, kernel string) bool {
	events := gpu.Watch(func() { require.NoError(m.t, m.read(1)) })
	assert.Empty(m.t, events.Of("fault", "race"))
	return slices.ContainsFunc(events.Of("launch"), func(e standin.Event) bool { return strings.Contains(e.Name, kernel) })
}

// Loading refuses a graph that has a compute node on the CPU, and warms it up.
func TestStandInLoadsEveryFamilyTaskAndDType(t *testing.T) {
	standin.Run(t, 90, func(*standin.GPU) {
		forEachBuilt(t, func(t *testing.T, s subject) {
			t.Parallel()
			for _, dtype := range s.cudaDTypes() {
				m, err := tryOnGPU(t, orttest.Host(t), runtimes.Spec{Files: s.Files, DType: dtype})
				require.NoError(t, err, dtype)
				for path, enabled := range m.paths() {
					// Ranking is the one check that an absent kernel cannot pass.
					assert.True(t, enabled || path == "device_picks", "%s in %s: %s", path, dtype, m.log)
				}
				require.NoError(t, m.Close())
			}
		})
	})
}

// fastKernels name a kernel that only each path launches.
var fastKernels = []struct {
	path, kernel string
	spec         runtimes.Spec
}{
	{"paged_attention", "ReshapeAndCache", runtimes.Spec{Files: tiny("llama")}},
	{"packed_attention", "flash_fwd", runtimes.Spec{Files: tinyEncoder("bert-states"), DType: "fp16"}},
	{"packed_attention", "attention_kernel_batched", runtimes.Spec{Files: tinyEncoder("mpnet-states"), DType: "fp16"}},
	{"fused_experts", "SoftmaxTopK", runtimes.Spec{Files: tiny("qwen3-moe"), DType: "int4"}},
	{"fused_products", "GemmFpAIntB", runtimes.Spec{Files: seq2seq("bart"), DType: "int4"}},
}

func TestStandInTurnsOffAPathThatFailsOrIsRefused(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		for _, c := range fastKernels {
			m := loadOnGPU(t, c.spec)
			assert.True(t, m.paths()[c.path], c.path)
			assert.True(t, m.launches(gpu, c.kernel), c.path)

			gpu.WithBrokenKernel(c.kernel, func() {
				m := loadOnGPU(t, c.spec)
				assert.Regexp(t, `level=ERROR msg="turned a fast path off" model=m path=`+c.path+` cause=".+" cost=".+"`, m.log.String())
				assert.Subset(t, m.paths(), map[string]bool{c.path: false})
				assert.False(t, m.launches(gpu, c.kernel), c.path)
			})

			c.spec.Extra = v2.Parameters{"no_fast_paths": []any{c.path}}
			events := gpu.Watch(func() { m = loadOnGPU(t, c.spec) })
			assert.False(t, slices.ContainsFunc(events, func(e standin.Event) bool { return strings.Contains(e.Name, c.kernel) }), c.path)
			assert.Subset(t, m.paths(), map[string]bool{c.path: false})
			assert.NotContains(t, m.log.String(), "path="+c.path)
			assert.Equal(t, 1, strings.Count(m.log.String(), "converted the weights"))
		}
	})
}

// A product that is not fused expands its weights first. Between them, these models have
// layers with biases, and sides that are not whole tiles.
func TestStandInFusesEveryProduct(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		for files, dtype := range map[folder]string{snapshot(t, "sentence-transformers/all-MiniLM-L6-v2"): "int8", tiny("gpt2"): "int4"} {
			m := loadOnGPU(t, runtimes.Spec{Files: files, DType: dtype})
			assert.True(t, m.launches(gpu, "GemmFpAIntB"), "%s: %s", files, m.log)
			assert.False(t, m.launches(gpu, "Dequantize"), files)
		}
	})
}

func TestStandInChecksAFolderThatWasPulledWithoutAGPU(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		pulled := folder(t.TempDir())
		spec := runtimes.Spec{Files: tiny("llama"), Device: "cuda", DType: "int8"}
		gpu.WithoutDriver(func() {
			require.NoError(t, New(orttest.Host(t), Options{}).(runtimes.Preparer).Prepare(t.Context(), spec, string(pulled)))
		})
		spec.Files = pulled
		m := loadOnGPU(t, spec)
		assert.Subset(t, m.paths(), map[string]bool{"paged_attention": true, "fused_products": true})
		assert.NotContains(t, m.log.String(), "converted the weights")

		gpu.WithBrokenKernel("ReshapeAndCache", func() { m = loadOnGPU(t, spec) })
		assert.Subset(t, m.paths(), map[string]bool{"paged_attention": false, "fused_products": true})
		assert.NoError(t, m.read(2))
	})
}
