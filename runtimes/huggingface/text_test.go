package huggingface

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/tokenizer"
)

func TestAStopSpelledInBytesOrAsASpecialTokenEndsTheTextAtOnce(t *testing.T) {
	llama2, err := tokenizer.Load(func(name string) ([]byte, error) {
		return os.ReadFile("../internal/tokenizer/testdata/models/llama2/" + name)
	})
	require.NoError(t, err)
	for stop, token := range map[string]string{"\n": "<0x0A>", "<s>": "<s>"} {
		id, found := llama2.TokenID(token)
		require.True(t, found)
		writer := newTextWriter(llama2, &codecs.GenerateOptions{Stop: []string{stop}}, "", &engine.Request{Prompt: []int32{1, 300}})
		finished := writer.write(engine.Event{Token: id}).Finished
		require.NotNil(t, finished, token)
		assert.Equal(t, codecs.Generation{FinishReason: codecs.FinishStop, PromptTokens: 2, GeneratedTokens: 1}, *finished)
	}
}
