package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// origin is a range of bytes in the caller's text.
type origin struct{ start, end int32 }

// segment is a stretch of valid UTF-8 on its way to the model.
type segment struct {
	text    []byte
	origins []origin // one per byte of text; nil when offsets are not wanted
	start   int32    // in the caller's text; without origins, true only until text is rewritten
}

// newSegment copies text into buffer. Each invalid byte becomes U+FFFD.
func newSegment(buffer *segment, text string, tracked bool) segment {
	out := buffer.emptied(len(text), tracked)
	if !tracked && utf8.ValidString(text) {
		out.text = append(out.text, text...)
	} else {
		for at := 0; at < len(text); {
			r, size := utf8.DecodeRuneInString(text[at:])
			out.text = utf8.AppendRune(out.text, r)
			out.attribute(origin{int32(at), int32(at + size)})
			at += size
		}
	}
	buffer.keep(out)
	return out
}

// emptied returns an empty segment that reuses s's memory.
func (s *segment) emptied(capacity int, tracked bool) segment {
	out := segment{text: slices.Grow(s.text[:0], capacity)}
	if tracked {
		out.origins = slices.Grow(s.origins[:0], capacity+1)
	}
	return out
}

// keep remembers the memory of a segment that emptied returned.
func (s *segment) keep(grown segment) {
	s.text = grown.text
	if grown.origins != nil {
		s.origins = grown.origins
	}
}

// blank starts a rewrite of s.
func (s segment) blank() segment {
	out := new(segment).emptied(len(s.text)+len(s.text)/8+4, s.origins != nil)
	out.start = s.start
	return out
}

// attribute gives from as the origin of the bytes that have none yet.
func (s *segment) attribute(from origin) {
	if s.origins == nil {
		return
	}
	for len(s.origins) < len(s.text) {
		s.origins = append(s.origins, from)
	}
}

// originAt accepts -1, for what is inserted before the first byte.
func (s *segment) originAt(i int) origin {
	if i < 0 || len(s.origins) == 0 {
		return origin{s.start, s.start}
	}
	return s.origins[min(i, len(s.origins)-1)]
}

func (s segment) slice(start, end int) segment {
	out := segment{text: s.text[start:end], start: s.start + int32(start)}
	if s.origins != nil {
		out.origins, out.start = s.origins[start:end], s.originAt(start).start
	}
	return out
}

func (s *segment) appendSegment(other segment) {
	s.text = append(s.text, other.text...)
	if s.origins != nil {
		s.origins = append(s.origins, other.origins...)
	}
}

// runeMapper appends what r becomes, which may be nothing.
type runeMapper func(dst []byte, r rune) []byte

// appendMapped appends every rune of source as mapper rewrites it.
func (s *segment) appendMapped(source segment, mapper runeMapper) {
	for at := 0; at < len(source.text); {
		r, size := utf8.DecodeRune(source.text[at:])
		s.text = mapper(s.text, r)
		if s.origins != nil {
			s.attribute(source.origins[at])
		}
		at += size
	}
}

// editor rewrites a segment where runes do not map one by one. Like the
// reference, it matches output to input by counting runes alone.
type editor struct {
	source, out segment
	consumed    []int32 // per output rune, the input runes it uses up; 0 for an insertion
}

func newEditor(source segment) editor { return editor{source: source, out: source.blank()} }

func (e *editor) emit(r rune, consumed int32) {
	e.out.text = utf8.AppendRune(e.out.text, r)
	if e.out.origins != nil {
		e.consumed = append(e.consumed, consumed)
	}
}

// consume charges n more input runes to the last output rune.
func (e *editor) consume(n int32) {
	if len(e.consumed) > 0 {
		e.consumed[len(e.consumed)-1] += n
	}
}

func (e *editor) finish() segment {
	at := 0
	for _, consumed := range e.consumed {
		from := e.source.originAt(at)
		if consumed <= 0 {
			from = e.source.originAt(at - 1)
		}
		for range consumed {
			_, size := utf8.DecodeRune(e.source.text[at:])
			at += size
		}
		_, size := utf8.DecodeRune(e.out.text[len(e.out.origins):])
		for range size {
			e.out.origins = append(e.out.origins, from)
		}
	}
	return e.out
}
