package parse

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReasoningIsReadWhereverTheTextIsCut(t *testing.T) {
	open, handled := reasoningReader{isOpen: true}, reasoningReader{isOpen: true, needsEnd: true}
	for _, c := range []struct {
		reader                  reasoningReader
		text, reasoning, answer string
	}{
		{reasoningReader{}, "<think>No <tool_call> is needed.</think>Hi.", "No <tool_call> is needed.", "Hi."},
		{reasoningReader{}, "\n<think>\na </b>\n\nc\n</think>\n\nHi </think> \n", "a </b>\n\nc", "Hi </think> \n"},
		{reasoningReader{}, "<think>\n\n</think>\n\nHi.", "", "Hi."},
		{reasoningReader{}, "<think>Cut off </thi", "Cut off </thi", ""},
		{reasoningReader{}, " <thin", "", " <thin"},
		{reasoningReader{}, " Write <think>a</think>.", "", " Write <think>a</think>."},
		{open, "Well.\n</think>\nHi.", "Well.", "Hi."},
		{open, "<think>Well.</think>Hi.", "Well.", "Hi."},
		{open, "Cut off", "Cut off", ""},
		{handled, "Well.</think>Hi.", "Well.", "Hi."},
		{handled, "Hi.", "", "Hi."},
	} {
		for size := 1; size <= len(c.text); size++ {
			reader := c.reader
			var reasoning, answer string
			for start := 0; start < len(c.text); start += size {
				thought, said := reader.read(c.text[start:min(start+size, len(c.text))], start+size >= len(c.text))
				reasoning, answer = reasoning+thought, answer+said
			}
			require.Equal(t, []string{c.reasoning, c.answer}, []string{reasoning, answer}, "%q in pieces of %d", c.text, size)
		}
	}
}

func TestAPromptMayOpenTheReasoning(t *testing.T) {
	require.True(t, OpensReasoning("assistant\n<think>\n", ""))
	require.True(t, OpensReasoning("assistant\n<think>Well", "<think>Well"))
	require.False(t, OpensReasoning("assistant\n<think>Well</think>Hi", "<think>Well</think>Hi"))
	require.False(t, OpensReasoning("assistant\n<think>\n\n</think>\n\n", ""))
	require.False(t, OpensReasoning("user\nWhat is <think>?\nassistant\n", ""))
}
