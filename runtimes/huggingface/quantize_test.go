package huggingface

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
	}
	return ab / math.Sqrt(aa*bb)
}

// Random weights this large magnify 4-bit rounding past any use. Package graph
// checks that product by itself, and bench/accuracy.py measures real models.
func TestInt8LogitsStayNearTransformers(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		for _, target := range cpuTargets(t, "int8") {
			for i, logits := range firstLogits(t, files, target) {
				similarity := cosine(files.expected(t)[i].Logits, logits)
				assert.Greater(t, similarity, 0.995, "with our kernels: %v", target.Kernels)
				assert.Less(t, similarity, 1-1e-7, "nothing was quantized")
			}
		}
	})
}

func TestAQuantizedAnswerDoesNotDependOnItsNeighbours(t *testing.T) {
	for _, files := range []folder{tiny("llama"), tiny("gpt2"), seq2seq("flan-t5"), seq2seq("bart")} {
		for _, dtype := range []string{"int8", "int4"} {
			t.Run(filepath.Base(string(files))+" "+dtype, func(t *testing.T) {
				g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, DType: dtype})
				texts := []string{"T", "The old mill stood", strings.Repeat("sea shells ", 40), "☕", "Tell me", "a joke"}
				together, err := g.try(t.Context(), nil, texts...)
				require.NoError(t, err)
				for i, text := range texts {
					assert.Equal(t, g.one(t, nil, text), together[i])
				}
			})
		}
	}
}

func TestMLServersKwargsChooseAQuantizedType(t *testing.T) {
	for kwarg, dtype := range map[string]string{"load_in_8bit": "int8", "load_in_4bit": "int4"} {
		asked := runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"model_kwargs": map[string]any{kwarg: true}}}
		named := runtimes.Spec{Files: tiny("llama"), DType: dtype}
		assert.Equal(t, loadOn(t, orttest.Host(t), named).one(t, nil, "T"), loadOn(t, orttest.Host(t), asked).one(t, nil, "T"))
	}
}

func TestAReusedPrefixGivesTheSameText(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Extra: v2.Parameters{"prefix_cache_tokens": int64(1000)}})
		want := files.expected(t)[3]
		g.one(t, nil, want.Prompt[:len(want.Prompt)/2]+" and then something else")
		for range 2 {
			want.check(t, g.one(t, nil, want.Prompt))
		}
		assert.Greater(t, g.Counts().ReusedTokens, uint64(len(want.PromptIDs)+100))
	})
}

func TestCalibratingRepeatsAndLeavesOnlyTheGraph(t *testing.T) {
	forEachBuilt(t, func(t *testing.T, s subject) {
		if !slices.Contains(s.cudaDTypes(), "int4") {
			return
		}
		target, err := s.chooseTarget("int4", false)
		require.NoError(t, err)
		var data [2][]byte
		for i := range data {
			dir := s.build(target)
			assert.NoDirExists(t, filepath.Join(dir, "rehearsal"))
			data[i], err = os.ReadFile(filepath.Join(dir, graph.DataFile))
			require.NoError(t, err)
		}
		assert.True(t, bytes.Equal(data[0], data[1]), "two conversions differ")
	})
}
