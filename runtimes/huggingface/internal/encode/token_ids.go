package encode

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

const sendTextAdvice = "send text (in LangChain, set check_embedding_ctx_length=False)"

// takeTokenIDs reads a text that its caller has tokenized.
//
// LangChain sends tiktoken's ids by default, and those may all lie within the
// vocabulary. Only the special tokens around a text show whose ids it has.
func (m *Model) takeTokenIDs(cut tasks.Truncation, ids []int32) (s encoder.Sequence, read tasks.Reading, err error) {
	opening, closing, err := m.frame()
	if err != nil {
		return s, read, err
	}
	frame := len(opening) + len(closing)
	if len(ids) < frame || !slices.Equal(ids[:len(opening)], opening) || !slices.Equal(ids[len(ids)-len(closing):], closing) {
		return s, read, fmt.Errorf("this model's token ids start with %v and end with %v, and these do not, so they may be another tokenizer's; "+
			"%s, or this model's ids with its special tokens", opening, closing, sendTextAdvice)
	}
	if i := slices.IndexFunc(ids, func(id int32) bool { return int(id) >= m.shape.Vocabulary }); i >= 0 {
		return s, read, fmt.Errorf("%d is not one of this model's token ids, which run from 0 to %d; %s", ids[i], m.shape.Vocabulary-1, sendTextAdvice)
	}
	if limit := m.truncation(cut, tokenizer.LongestFirst); cut.Enabled && len(ids) > limit.MaxLength {
		room, text := limit.MaxLength-frame, ids[len(opening):len(ids)-len(closing)]
		if room <= 0 {
			return s, read, fmt.Errorf("a limit of %d tokens leaves no room for text beside %d special tokens", limit.MaxLength, frame)
		}
		if limit.KeepEnd {
			text = text[len(text)-room:]
		}
		ids, read.TruncatedTo = slices.Concat(opening, text[:room], closing), limit.MaxLength
	}
	if err := m.limit.check(len(ids)); err != nil {
		return s, read, err
	}
	read.PromptTokens = len(ids)
	s, err = m.sequence(tokenizer.Encoding{IDs: ids})
	return s, read, err
}

// frame is the special tokens that the tokenizer puts before and after a text.
func (m *Model) frame() (opening, closing []int32, err error) {
	e, err := m.Tokenizer.Encode("a", true)
	if err != nil {
		return nil, nil, err
	}
	first := slices.Index(e.SpecialMask, false)
	if first < 0 || !slices.Contains(e.SpecialMask, true) {
		return nil, nil, errors.New("this model puts no special tokens around a text, so its token ids cannot be told from another tokenizer's; " + sendTextAdvice)
	}
	past := first
	for past < len(e.IDs) && !e.SpecialMask[past] {
		past++
	}
	return e.IDs[:first], e.IDs[past:], nil
}
