package tasks

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpansOfOneWordAddUpOnlyWhenMerged(t *testing.T) {
	// Two equally likely pieces of one word give three spans, of a quarter each.
	windows := []Window{{Logits: []float32{-200, -200, 0, 0, 0, 0}, Spans: []Span{{}, {0, 2}, {2, 4}}, Words: []int32{-1, 0, 0}, First: 1, Past: 3}}
	call := AnswerCall{TopK: 2, MaxAnswerTokens: 2}
	assert.Equal(t, []Answer{{Score: 0.75, End: 4, Text: "mill"}}, FindAnswers([]rune("mill"), windows, call, true))
	span := Answer{Score: 0.25, End: 4, Text: "mill"}
	assert.Equal(t, []Answer{span, span}, FindAnswers([]rune("mill"), windows, call, false))
}
