package tasks

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
)

func TestSpansOfOneWordAddUpOnlyWhenMerged(t *testing.T) {
	// Two equally likely pieces of one word give three spans, of a quarter each.
	windows := []Window{{Logits: []float32{-200, -200, 0, 0, 0, 0}, Spans: []Span{{}, {0, 2}, {2, 4}}, Words: []int32{-1, 0, 0}, First: 1, Past: 3}}
	call := codecs.AnswerCall{TopK: 2, MaxAnswerTokens: 2}
	assert.Equal(t, []codecs.Answer{{Score: 0.75, End: 4, Text: "mill"}}, Answers([]rune("mill"), windows, call, true))
	span := codecs.Answer{Score: 0.25, End: 4, Text: "mill"}
	assert.Equal(t, []codecs.Answer{span, span}, Answers([]rune("mill"), windows, call, false))
}
