package generate

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// stopFilter ends a text at its first stop string, however the text is split
// into pieces. The stop that is complete first wins, and of those the longest.
type stopFilter struct {
	stops []string
	// waived are the stops that do not count at the moment.
	waived []string
	// keep leaves the stop string in the text, so nothing need be held back.
	keep bool
	// open is the end of the text so far that could begin a stop string. Its
	// bytes that hidden marks spell special tokens, and are never sent.
	open   string
	hidden []bool
	// found is the stop that ended the text.
	found string
}

// push returns the text that is safe to send, and whether it is the last. A
// special token that follows piece counts if a stop string spells it out.
func (f *stopFilter) push(piece, special string) (text string, stopped bool) {
	if !isSpelledIn(f.stops, special) {
		special = ""
	}
	window, sent := f.open+piece+special, 0
	hidden := f.hidden
	for i := range len(piece) + len(special) {
		hidden = append(hidden, i >= len(piece))
	}
	if f.keep {
		sent = len(f.open)
	}
	start, end := f.find(window)
	if stopped = end > 0; !stopped {
		start, end = f.firstOpening(window), len(window)
	}
	if f.keep {
		text = visible(window[sent:end], hidden[sent:end])
	} else {
		text = visible(window[:start], hidden[:start])
	}
	if stopped {
		f.found, start = window[start:end], len(window)
	}
	f.open, f.hidden = window[start:], slices.Delete(hidden, 0, start)
	return text, stopped
}

func isSpelledIn(stops []string, special string) bool {
	return special != "" && slices.ContainsFunc(stops, func(stop string) bool { return strings.Contains(stop, special) })
}

func visible(text string, hidden []bool) string {
	if !slices.Contains(hidden, true) {
		return text
	}
	var shown []byte
	for i, isHidden := range hidden {
		if !isHidden {
			shown = append(shown, text[i])
		}
	}
	return string(shown)
}

// wouldStop reports whether pushing piece would end the text.
func (f *stopFilter) wouldStop(piece string) bool {
	_, end := f.find(f.open + piece)
	return end > 0
}

// flush releases what was held back, once no more text will come.
func (f *stopFilter) flush() string {
	if f.keep {
		return ""
	}
	return visible(f.open, f.hidden)
}

// find looks for a stop that ends after the open text, which starts window.
func (f *stopFilter) find(window string) (start, end int) {
	for _, stop := range f.stops {
		from := max(len(f.open)-len(stop)+1, 0)
		at := strings.Index(window[from:], stop)
		if at < 0 || slices.Contains(f.waived, stop) {
			continue
		}
		if at, until := from+at, from+at+len(stop); end == 0 || until < end || (until == end && at < start) {
			start, end = at, until
		}
	}
	return start, end
}

func (f *stopFilter) firstOpening(window string) int {
	for start := range window {
		for _, stop := range f.stops {
			if strings.HasPrefix(stop, window[start:]) {
				return start
			}
		}
	}
	return len(window)
}

// waivedStops do not end a text at the token that follows so many others.
func waivedStops(o *codecs.GenerateOptions, generated int) []string {
	if generated < o.MinNewTokens {
		return o.LateStops
	}
	return nil
}

// beamStopper ends a beam at a stop string, so that the search ranks it as it
// stands. It is nil without stops, and is for one search.
func beamStopper(t *tokenizer.Tokenizer, o *codecs.GenerateOptions) func(tokens []int32, next int32) bool {
	if len(o.Stop) == 0 {
		return nil
	}
	longest := len(slices.MaxFunc(o.Stop, func(a, b string) int { return len(a) - len(b) }))
	spellings := map[int32]string{}
	spell := func(id int32) string {
		text, found := spellings[id]
		if !found {
			if text, _ = t.TokenBytes(id); t.IsSpecial(id) && !o.KeepSpecialTokens && !isSpelledIn(o.Stop, t.Token(id)) {
				text = ""
			}
			spellings[id] = text
		}
		return text
	}
	return func(tokens []int32, next int32) bool {
		var pieces []string
		for i, size := len(tokens)-1, 0; i >= 0 && size < longest; i-- {
			pieces = append(pieces, spell(tokens[i]))
			size += len(pieces[len(pieces)-1])
		}
		slices.Reverse(pieces)
		filter := stopFilter{stops: o.Stop, waived: waivedStops(o, len(tokens)), open: strings.Join(pieces, "")}
		return filter.wouldStop(spell(next))
	}
}
