package huggingface

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAHugeTextIsRefusedBeforeItIsTokenized(t *testing.T) {
	runtime, huge := New(orttest.Host(t), Options{MaxTextBytes: 5000}), strings.Repeat("x", 5001)
	for _, c := range []struct {
		files      folder
		parameters v2.Parameters
	}{
		{tiny("llama"), v2.Parameters{"truncate": true}},
		{seq2seq("t5"), nil},
		{tinyEncoder("bert-sequence"), nil},
		{tinyEncoder("bert-tokens"), v2.Parameters{"stride": int64(2), "aggregation_strategy": "simple"}},
		{tinyEncoder("bart-entailment"), v2.Parameters{"candidate_labels": "a,b"}},
	} {
		model, err := runtime.Load(t.Context(), runtimes.Spec{Files: c.files})
		require.NoError(t, err)
		_, err = model.Infer(t.Context(), &v2.InferRequest{
			Parameters: c.parameters, Inputs: []v2.Tensor{v2.NewBytesTensor("inputs", []int64{1}, []string{huge})},
		})
		assert.ErrorContains(t, err, "5001 bytes exceeds the limit of 5000 (--max-text-bytes)", c.files)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
		if _, generates := model.(*generate.Model); generates {
			assert.ErrorAs(t, err, new(*codecs.ContextError))
		}
		_, err = model.(codecs.TextModel).Tokenize(t.Context(), huge, true)
		assert.ErrorContains(t, err, "--max-text-bytes")
		require.NoError(t, model.Close())
	}
}

func TestAParameterThatIsTokenizedIsHeldToTheSameLimit(t *testing.T) {
	runtime, huge := New(orttest.Host(t), Options{MaxTextBytes: 100}), strings.Repeat("x", 101)
	for parameter, name := range map[string]string{"prompt": "sentences-mean", "targets": "bert-masks"} {
		model, err := runtime.Load(t.Context(), runtimes.Spec{Files: tinyEncoder(name)})
		require.NoError(t, err)
		call := encoderCase{Inputs: map[string][]any{"array_inputs": {"[MASK]"}}, Parameters: v2.Parameters{parameter: huge}}
		_, err = call.run(t.Context(), model)
		assert.ErrorContains(t, err, parameter+": a text of 101 bytes exceeds the limit of 100 (--max-text-bytes)")
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
		require.NoError(t, model.Close())
	}
}
