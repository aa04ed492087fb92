package generate

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

func loadLlama2Tokenizer(t *testing.T) *tokenizer.Tokenizer {
	llama2, err := tokenizer.Load(func(name string) ([]byte, error) {
		return os.ReadFile("../../../internal/text/tokenizer/testdata/models/llama2/" + name)
	})
	require.NoError(t, err)
	return llama2
}

func TestAStopSpelledInBytesOrAsASpecialTokenEndsTheTextAtOnce(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	for stop, token := range map[string]string{"\n": "<0x0A>", "<s>": "<s>"} {
		id, found := llama2.TokenID(token)
		require.True(t, found)
		writer := newTextWriter(llama2, &codecs.GenerateOptions{Stop: []string{stop}}, "", &engine.Request{Prompt: []int32{1, 300}})
		finished := writer.write(engine.Event{Token: id}).Finished
		require.NotNil(t, finished, token)
		assert.Equal(t, codecs.Generation{FinishReason: codecs.FinishStop, PromptTokens: 2, GeneratedTokens: 1, Stop: stop}, *finished)
	}
}

func TestChunksKeepSpacesAndWholeCharactersUpToTheEarliestStop(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	letters := rapid.OneOf(stopLetters, rapid.Just(' '))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(letters, 1, 20, -1).Draw(t, "text")
		options := codecs.GenerateOptions{
			Stop:        rapid.SliceOfN(rapid.StringOfN(letters, 1, 3, -1), 0, 3).Draw(t, "stops"),
			IncludeStop: rapid.Bool().Draw(t, "keep"),
		}
		writer := newTextWriter(llama2, &options, "", &engine.Request{Prompt: []int32{1, 300}})
		var joined string
		for i, b := range []byte(text) {
			token := fmt.Sprintf("<0x%02X>", b)
			if b < utf8.RuneSelf {
				token = strings.ReplaceAll(string(b), " ", "▁")
			}
			id, found := llama2.TokenID(token)
			require.True(t, found, token)
			event := engine.Event{Token: id}
			if i == len(text)-1 {
				event.Finish = codecs.FinishLength
			}
			chunk := writer.write(event)
			require.True(t, utf8.ValidString(chunk.Text))
			if joined += chunk.Text; chunk.Finished != nil {
				require.Equal(t, joined, chunk.Finished.Text)
				require.Len(t, cutAtStop(text, options.Stop, true), i+1, "it ends at the stop's last byte")
				break
			}
		}
		require.Equal(t, cutAtStop(text, options.Stop, options.IncludeStop), joined)
	})
}
