package huggingface

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
)

func TestPaddedHeadsGiveTransformersLogitsOnEitherOperator(t *testing.T) {
	files, want := readVariant(t, "llama-narrow-heads")
	for _, target := range cpuTargets(t, "fp32") {
		s, model := bareGraph(t, files, target)
		require.NoError(t, model.Resize(10))
		prompt, err := s.Tokenizer.Encode(want.Prompt, true)
		require.NoError(t, err)
		logits, err := model.Run([]engine.Row{{Tokens: prompt.IDs, Blocks: blockRange(0, 10), Wanted: 1}})
		require.NoError(t, err)
		var total float64
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		assert.InDelta(t, want.Logprobs[0], float64(logits[want.Tokens[0]])-math.Log(total), tolerance)
	}
}
