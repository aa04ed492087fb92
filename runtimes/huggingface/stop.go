package huggingface

import "strings"

// stopFilter ends a text at its first stop string, however the text is split
// into pieces. The stop that is complete first wins, and of those the longest.
type stopFilter struct {
	stops []string
	// keep leaves the stop string in the text, so nothing need be held back.
	keep bool
	// open is the end of the text so far that could begin a stop string.
	open string
}

// push returns the text that is safe to send, and whether it is the last.
func (f *stopFilter) push(piece string) (text string, stopped bool) {
	window, sent := f.open+piece, 0
	if f.keep {
		sent = len(f.open)
	}
	start, end := f.find(window)
	if stopped = end > 0; stopped {
		f.open = ""
	} else {
		start, end = f.firstOpening(window), len(window)
		f.open = window[start:]
	}
	if f.keep {
		return window[sent:end], stopped
	}
	return window[:start], stopped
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
	return f.open
}

func (f *stopFilter) find(window string) (start, end int) {
	for _, stop := range f.stops {
		at := strings.Index(window, stop)
		if until := at + len(stop); at >= 0 && (end == 0 || until < end || (until == end && at < start)) {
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
