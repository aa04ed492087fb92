package huggingface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
)

func TestOnlyTokensAddedAroundATextAreSpecial(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bert-states"), Task: codecs.TaskSentenceEmbeddings})
	spans, err := model.Tokenize(t.Context(), "东京", true)
	require.NoError(t, err)
	require.Len(t, spans, 4)
	unknown, _ := model.Tokenizer.Unknown()
	assert.Equal(t, []codecs.TokenSpan{{ID: unknown, Text: "东", End: 3}, {ID: unknown, Text: "京", Start: 3, End: 6}}, spans[1:3])
	assert.True(t, spans[0].Special && spans[3].Special)
}
