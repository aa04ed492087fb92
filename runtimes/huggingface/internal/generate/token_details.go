package generate

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// speller says of each token in a row what it adds to the text, and where.
type speller struct {
	tokenizer *tokenizer.Tokenizer
	stream    *tokenizer.Stream
	// cleaner is nil unless the text loses spaces.
	cleaner *tokenizer.SpaceCleaner
	// opens says that no text has come yet. Some decoders drop a space there.
	opens bool
	// settled counts the bytes that cannot change, and end those that may too.
	settled, end int
	held         string
}

// newSpeller is for the tokens after prompt, whose text starts at an offset.
func newSpeller(t *tokenizer.Tokenizer, prompt []int32, offset int, cleansUp bool) *speller {
	s := &speller{tokenizer: t, stream: t.NewStream(prompt, true), settled: offset, end: offset}
	s.opens = !slices.ContainsFunc(prompt, func(id int32) bool { return !t.IsSpecial(id) })
	if cleansUp {
		s.cleaner = &tokenizer.SpaceCleaner{}
	}
	return s
}

func (s *speller) next(chosen sample.Scored, rivals []sample.Scored, isLast bool) codecs.Token {
	token := s.alone(chosen)
	token.Offset = s.end
	decoded, held := s.stream.Next(chosen.Token), s.stream.Held()
	s.measure(decoded, held)
	if !token.Special && token.Bytes != "" && utf8.RuneStart(token.Bytes[0]) {
		// Counting back from the end passes over what was decoded late, such as a broken character.
		own := strings.ToValidUTF8(token.Bytes, "")
		if s.cleaner != nil {
			own = tokenizer.CleanUpSpaces(own)
		}
		token.Offset = max(s.end-len(own), 0)
	}
	if isLast {
		decoded, held = decoded+s.stream.Flush(), ""
	}
	if !token.Special {
		token.Text = s.added(decoded, held)
	}
	token.Top = slices.Grow(token.Top, len(rivals))
	for _, rival := range rivals {
		if rival.Token == chosen.Token {
			token.Top = append(token.Top, codecs.Token{ID: token.ID, Text: token.Text, Bytes: token.Bytes, Logprob: rival.Logprob, Special: token.Special})
		} else {
			token.Top = append(token.Top, s.alone(rival))
		}
	}
	s.held, s.opens = held, s.opens && token.Special
	return token
}

// skip passes over so many bytes of the text that the stream has not seen.
func (s *speller) skip(bytes int) { s.settled, s.end = s.settled+bytes, s.end+bytes }

// added is what follows the text that was held before.
func (s *speller) added(decoded, held string) string {
	if decoded == "" && len(held) >= len(s.held) { // A run of bytes goes on, and may be long.
		return held[len(s.held):]
	}
	// Characters are counted, since one invalid byte rewrites those that were held.
	characters := []rune(decoded + held)
	return string(characters[min(utf8.RuneCountInString(s.held), len(characters)):])
}

// alone spells a token as it would read next, with no regard to the characters
// that others have begun. A special token is spelled out.
func (s *speller) alone(scored sample.Scored) codecs.Token {
	token := codecs.Token{ID: scored.Token, Logprob: scored.Logprob, Special: s.tokenizer.IsSpecial(scored.Token)}
	switch inside, opening := s.tokenizer.TokenBytes(token.ID); {
	case token.Special:
		token.Bytes = s.tokenizer.Token(token.ID)
	case s.opens:
		token.Bytes = opening
	default:
		token.Bytes = inside
	}
	token.Text = strings.ToValidUTF8(token.Bytes, "\uFFFD")
	return token
}

func (s *speller) measure(decoded, held string) {
	if s.cleaner != nil {
		decoded = s.cleaner.Push(decoded)
		trial := *s.cleaner
		held = trial.Push(held) + trial.Flush()
	}
	s.settled += len(decoded)
	s.end = s.settled + len(held)
}

// describePrompt spells the tokens that the model read. offsets place them in
// text, and are nil for an encoder-decoder's source, which no reply repeats.
func describePrompt(t *tokenizer.Tokenizer, ids []int32, text string, offsets []int, event engine.Event) []codecs.Token {
	s, tokens := newSpeller(t, nil, 0, false), make([]codecs.Token, len(ids))
	for i, id := range ids {
		chosen := sample.Scored{Token: id, Logprob: float32(math.NaN())}
		var rivals []sample.Scored
		if i > 0 && i <= len(event.PromptLogprobs) {
			chosen.Logprob = event.PromptLogprobs[i-1]
		}
		if i > 0 && i <= len(event.PromptTop) {
			rivals = event.PromptTop[i-1]
		}
		if offsets != nil {
			// The text tells whether a space is its own or one that the tokenizer added.
			inside, opening := t.TokenBytes(id)
			s.opens = !strings.HasPrefix(text[offsets[i]:], inside) && strings.HasPrefix(text[offsets[i]:], opening)
		}
		if tokens[i] = s.next(chosen, rivals, i == len(ids)-1); offsets != nil {
			tokens[i].Offset = offsets[i]
		}
	}
	return tokens
}

// promptOffsets gives the byte of text at which each token of kept starts. They
// are one end of the text's tokens or, if the caller sent ids, of those.
func promptOffsets(t *tokenizer.Tokenizer, text string, ids, kept []int32, o *codecs.GenerateOptions, literals ...tokenizer.Span) ([]int, error) {
	var offsets []int
	if ids != nil {
		s := newSpeller(t, nil, 0, false)
		for _, id := range ids {
			offsets = append(offsets, min(s.next(sample.Scored{Token: id}, nil, false).Offset, len(text)))
		}
	} else {
		encoding, err := t.Encode(text, !o.NoSpecialTokens, literals...)
		if err != nil {
			return nil, err
		}
		// A span may leave out its token's leading space, so a token starts where the last one ended.
		end := 0
		for i, span := range encoding.Offsets {
			if encoding.SpecialMask[i] {
				span = tokenizer.Span{Start: end, End: end}
			}
			offsets, end = append(offsets, min(span.Start, end)), span.End
		}
		ids = encoding.IDs
	}
	if len(ids) == 0 { // The model starts from a token of its own.
		return make([]int, len(kept)), nil
	}
	if o.TruncateSide == "right" {
		return offsets[:len(kept)], nil
	}
	first := len(ids) - len(kept)
	if kept[0] != ids[first] { // A cut prompt keeps its start token.
		offsets[first] = 0
	}
	return offsets[first:], nil
}
