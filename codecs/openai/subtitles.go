package openai

import (
	"fmt"
	"math"
	"strings"

	"github.com/ortserve/ortserve/codecs"
)

// subRip has no escapes, so an arrow in a text is made shorter.
func subRip(segments []codecs.Segment) string {
	var file strings.Builder
	for i, cue := range cuesOf(segments) {
		for strings.Contains(cue.Text, "-->") {
			cue.Text = strings.ReplaceAll(cue.Text, "-->", "->")
		}
		fmt.Fprintf(&file, "%d\n%s --> %s\n%s\n\n", i+1, clock(cue.Start, ','), clock(cue.End, ','), cue.Text)
	}
	return file.String()
}

var cueEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func webVTT(segments []codecs.Segment) string {
	var file strings.Builder
	file.WriteString("WEBVTT\n\n")
	for _, cue := range cuesOf(segments) {
		fmt.Fprintf(&file, "%s --> %s\n%s\n\n", clock(cue.Start, '.'), clock(cue.End, '.'), cueEscapes.Replace(cue.Text))
	}
	return file.String()
}

// cuesOf puts each text on one line and leaves out those that are blank, since a blank line ends a cue.
func cuesOf(segments []codecs.Segment) (cues []codecs.Segment) {
	for _, s := range segments {
		if s.Text = strings.Join(strings.Fields(s.Text), " "); s.Text != "" {
			cues = append(cues, s)
		}
	}
	return cues
}

func clock(seconds float64, point rune) string {
	ms := int64(math.Round(max(0, seconds) * 1000))
	return fmt.Sprintf("%02d:%02d:%02d%c%03d", ms/3_600_000, ms/60_000%60, ms/1000%60, point, ms%1000)
}
