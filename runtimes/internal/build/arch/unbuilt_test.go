package arch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnUnknownTypeIsToldTheNearOnes(t *testing.T) {
	for modelType, near := range map[string]string{
		"gemma2": "gemma3_text", "paligemma": "gemma3", "qwen2_vl": "qwen2", "mixtral": "mistral", "gpt_neox": "gpt2", "Llama4": "llama",
		"albert": "bert", "deberta": "deberta-v2", "modernbert-decoder": "modernbert", "mt5": "t5", "mbart": "bart", "phi": "phi3",
	} {
		_, asGenerator := Read(map[string]any{"model_type": modelType})
		_, asEncoder := ReadEncoder(map[string]any{"model_type": modelType}, HeadStates, 0)
		require.Equal(t, asGenerator, asEncoder)
		_, list, _ := strings.Cut(asEncoder.Error(), "which compute otherwise, are ")
		assert.Contains(t, strings.Split(list, ", "), near, modelType)
		assert.NotContains(t, list, "mpnet", modelType)
	}
	for _, modelType := range []string{"falcon", ""} {
		_, err := Read(map[string]any{"model_type": modelType})
		assert.ErrorContains(t, err, "the supported ones are "+strings.Join(builtTypes(), ", "))
	}
}
