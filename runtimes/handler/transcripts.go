package handler

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
)

// chunk is a segment as a hook sees it.
type chunk struct {
	Timestamp [2]float64
	Text      string
}

// rewriteTranscripts takes the texts and segments from a hook's value. A transcript loses its segments unless the value has
// its chunks. It also does if the hook changed its text and they do not spell that, since they would show what was removed.
func rewriteTranscripts(transcripts []codecs.Transcript, value json.RawMessage) {
	var outputs []struct{ Chunks []chunk }
	if json.Unmarshal(value, &outputs) != nil || len(outputs) != len(transcripts) {
		outputs = nil
	}
	for i, text := range codecs.ValueTexts(value, len(transcripts), "text") {
		t := &transcripts[i]
		if outputs != nil && outputs[i].Chunks != nil && t.Segments != nil && (text == t.Text || spells(outputs[i].Chunks, text)) {
			t.Segments = segmentsOf(outputs[i].Chunks, t.Segments)
		} else {
			t.Segments = nil
		}
		t.Text = text
	}
}

func spells(chunks []chunk, text string) bool {
	var words []string
	for _, c := range chunks {
		words = append(words, strings.Fields(c.Text)...)
	}
	return strings.Join(words, "") == strings.Join(strings.Fields(text), "")
}

// segmentsOf keeps a segment's tokens and scores only if its chunk is unchanged.
func segmentsOf(chunks []chunk, original []codecs.Segment) []codecs.Segment {
	segments := make([]codecs.Segment, len(chunks))
	for i, c := range chunks {
		segments[i] = codecs.Segment{Start: c.Timestamp[0], End: c.Timestamp[1], Text: c.Text}
		if at := slices.IndexFunc(original, func(s codecs.Segment) bool { return c == chunk{[2]float64{s.Start, s.End}, s.Text} }); at >= 0 {
			segments[i] = original[at]
		}
	}
	return segments
}
