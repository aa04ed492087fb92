package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// Decode returns the text of ids. It skips ids outside the vocabulary, and
// leaves spaces as they are: see CleanUpSpaces.
func (t *Tokenizer) Decode(ids []int32, skipSpecial bool) string {
	s := t.newStream(skipSpecial)
	s.write(ids...)
	return s.Flush()
}

// Join is Decode for tokens that are spelled out, and need not be in the
// vocabulary. It is transformers' convert_tokens_to_string.
func (t *Tokenizer) Join(tokens []string) string {
	s := t.newStream(false)
	for _, token := range tokens {
		s.first.write(token)
	}
	return s.Flush()
}

// Stream decodes generated tokens one at a time, in constant amortized time. It
// is for one goroutine.
type Stream struct {
	t           *Tokenizer
	skipSpecial bool
	first       decodeStage
	fallback    *byteFallbackStage // nil unless the decoder has one
	out         collector
	owed        int // characters of the prompt that the stages still hold
}

// NewStream starts decoding the tokens that follow prompt. Joined, the pieces
// from Next and Flush are the text of the prompt and those tokens, less as many
// characters as the prompt has alone. No piece splits a character.
func (t *Tokenizer) NewStream(prompt []int32, skipSpecial bool) *Stream {
	s := t.newStream(skipSpecial)
	s.write(prompt...)
	s.owed = utf8.RuneCountInString(t.Decode(prompt, skipSpecial)) - utf8.RuneCount(s.out.text)
	s.out.text = nil
	return s
}

func (t *Tokenizer) newStream(skipSpecial bool) *Stream {
	s := &Stream{t: t, skipSpecial: skipSpecial}
	s.first = &s.out
	for _, build := range slices.Backward(t.decoders) {
		s.first = build(s.first)
		if fallback, ok := s.first.(*byteFallbackStage); ok {
			s.fallback = fallback
		}
	}
	return s
}

// Next takes a token and returns the text that is now certain, which may be none.
func (s *Stream) Next(id int32) string {
	s.write(id)
	return s.take()
}

// Held returns the whole characters that Next is keeping back. A byte-fallback
// model, such as Llama 2, spells newlines and rare characters as bytes, and one
// invalid byte turns its whole run into U+FFFD, so a run is certain only once it
// ends. Look for stop strings in the text so far followed by Held.
func (s *Stream) Held() string {
	if s.fallback == nil {
		return ""
	}
	held, _ := dropRunes(s.fallback.whole.String(), s.owed)
	return held
}

// Flush ends the stream and returns the rest of its text.
func (s *Stream) Flush() string {
	s.first.flush()
	return s.take()
}

func (s *Stream) write(ids ...int32) {
	for _, id := range ids {
		if token, ok := s.t.added.decoded(id, s.skipSpecial); ok {
			s.first.write(token)
		}
	}
}

func (s *Stream) take() (text string) {
	text, s.owed = dropRunes(string(s.out.text), s.owed)
	s.out.text = s.out.text[:0]
	return text
}

// dropRunes removes the first n runes of text, and says how many it was short of.
func dropRunes(text string, n int) (rest string, short int) {
	for ; n > 0 && text != ""; n-- {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text, n
}

// collector is the last stage.
type collector struct{ text []byte }

func (c *collector) write(text string) { c.text = append(c.text, text...) }

func (c *collector) flush() {}
