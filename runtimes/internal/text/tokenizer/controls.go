package tokenizer

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isControl is true of a special token, and of the marks of a turn that some
// models, such as DeepSeek's, do not declare special.
func (v *addedVocabulary) isControl(id int32) bool {
	content := v.tokens[id].Content
	return v.special[id] || strings.HasPrefix(content, "<|") || strings.HasPrefix(content, "<｜")
}

// Controls finds where text spells a control token, or ends with the start of
// one. The spans may overlap, and are in no order.
func (t *Tokenizer) Controls(text string) (spans []Span, err error) {
	defer recoverRefusal(&err)
	v := t.added
	spans = v.findControls([]byte(text))
	if !v.normalizesControls {
		return spans, nil
	}
	defer takeTurn(text)()
	normal := normalize(newSegment(new(segment), strings.TrimRightFunc(text, IsPythonSpace), true), t.normalizers)
	for _, at := range v.findControls(normal.text) {
		spans = append(spans, normal.source(at.Start, at.End))
	}
	v.split(normal, v.normalized, nil, func(id int32, s segment) {
		if v.isControl(id) {
			spans = append(spans, s.source(0, len(s.text)))
		}
	}, func(segment) {})
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	return slices.Compact(spans), nil
}

func (v *addedVocabulary) findControls(text []byte) (spans []Span) {
	end := len(bytes.TrimRightFunc(text, IsPythonSpace))
	for at, b := range text {
		if v.controls.roots[b] == 0 {
			continue
		}
		if _, length := v.controls.longest(0, text[at:]); length > 0 {
			spans = append(spans, Span{at, at + length})
		} else if at < end && v.controls.leadsOn(text[at:end]) && !startsWord(text[at:]) {
			spans = append(spans, Span{at, end})
		}
	}
	return spans
}

// IsPythonSpace is Python's isspace. A template trims by it, so [Tokenizer.Controls] must look past the same.
func IsPythonSpace(r rune) bool { return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f' }

// startsWord keeps a token such as "en_XX" from making a suspect of every final "e".
func startsWord(text []byte) bool {
	first, _ := utf8.DecodeRune(text)
	return has(first, wordChar)
}

// source is the part of the caller's text that these bytes came from.
func (s *segment) source(start, end int) Span {
	return Span{int(s.originAt(start).start), int(s.originAt(end - 1).end)}
}

// isLiteral reports whether the token at these bytes of s is a control token
// that touches one of literals.
func (v *addedVocabulary) isLiteral(id int32, s segment, start, end int, literals []Span) bool {
	if len(literals) == 0 || !v.isControl(id) {
		return false
	}
	at := s.source(start, end)
	i := sort.Search(len(literals), func(i int) bool { return literals[i].End > at.Start })
	return i < len(literals) && literals[i].Start < at.End
}

// spellOutLiterals undoes the control tokens that a model made of word itself,
// as one can whose own vocabulary has them.
func (e *encoder) spellOutLiterals(word segment) {
	w, v := &e.workspace, e.t.added
	made := w.tokens
	w.tokens = nil
	for _, whole := range made {
		start, end := int(whole.start), min(int(whole.end), len(word.text))
		if !v.isLiteral(whole.id, word, start, end, e.literals) || string(word.text[start:end]) != v.tokens[whole.id].Content {
			w.tokens = append(w.tokens, whole)
			continue
		}
		for at := start; at < end; {
			_, size := utf8.DecodeRune(word.text[at:])
			before := len(w.tokens)
			e.t.model.tokenize(w, word.text[at:at+size])
			for i := before; i < len(w.tokens); i++ {
				w.tokens[i].start, w.tokens[i].end = int32(at), int32(at+size)
			}
			at += size
		}
	}
}
