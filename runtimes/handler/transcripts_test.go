package handler

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
)

func TestNoSegmentShowsWhatAHookRemoved(t *testing.T) {
	greeting := codecs.Segment{End: 1, Text: " Hi", Tokens: []int32{1}, AverageLogprob: -1}
	secret, hidden := codecs.Segment{Start: 1, End: 2, Text: " Ann", Tokens: []int32{2}}, codecs.Segment{Start: 1, End: 2, Text: " X"}
	const first = `"chunks": [{"timestamp": [0, 1], "text": " Hi"}, `
	for value, want := range map[string]codecs.Transcript{
		`[{"text": " Hi Ann", ` + first + `{"timestamp": [1, 2], "text": " Ann"}]}]`: {Text: " Hi Ann", Segments: []codecs.Segment{greeting, secret}},
		`[{"text": "Hi X", ` + first + `{"timestamp": [1, 2], "text": " X"}]}]`:      {Text: "Hi X", Segments: []codecs.Segment{greeting, hidden}},
		`[{"text": " Hi Ann", ` + first + `{"timestamp": [1, 2], "text": " X"}]}]`:   {Text: " Hi Ann", Segments: []codecs.Segment{greeting, hidden}},
		`[{"text": "Hi X", ` + first + `{"timestamp": [1, 2], "text": " Ann"}]}]`:    {Text: "Hi X"},
		`["Hi X"]`:     {Text: "Hi X"},
		`{"words": 2}`: {Text: `{"words": 2}`},
	} {
		result := &codecs.Result{Transcripts: []codecs.Transcript{{Text: " Hi Ann", Segments: []codecs.Segment{greeting, secret}}}}
		setValue(codecs.TaskSpeechRecognition, result, json.RawMessage(value))
		assert.Equal(t, []codecs.Transcript{want}, result.Transcripts, value)
	}
}
