package openai

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// cl100k is the vocabulary of OpenAI's embedders. LangChain sends its ids by default, whatever the model.
var cl100k = sync.OnceValue(codec.NewCl100kBase)

// longestOpenAIToken is in bytes.
const longestOpenAIToken = 128

// spellOpenAITokens puts texts in place of token ids that are OpenAI's, and
// reports whether it did. It leaves any others for the model to take or refuse.
func (c *call) spellOpenAITokens() (bool, error) {
	lists := c.sentIDs()
	if len(lists) > c.Info.Limits.MaxTexts {
		return false, nil
	}
	framed, err := c.Model.Tokenize(c.Ctx, "a", true)
	if err != nil || len(framed) == 0 || mayBeOwn(lists, framed[0], framed[len(framed)-1]) || !isOpenAIs(lists[0]) {
		return false, err
	}
	if !framed[0].Special && !framed[len(framed)-1].Special {
		return false, codecs.Refuse("input", "these token ids could be this model's or OpenAI's; send texts (in LangChain, "+
			"set check_embedding_ctx_length=False), or send this model's ids as one flat list")
	}
	texts := make([]codecs.Part, len(lists))
	for i, ids := range lists {
		most := longestOpenAIToken * int64(len(ids))
		if err := v2.ChargeReply(c.Ctx, most, "send texts in place of token ids"); err != nil {
			return false, err
		}
		text, isText := spellOpenAIs(ids)
		if err := v2.ChargeReply(c.Ctx, int64(len(text))-most, ""); err != nil || !isText {
			return false, err
		}
		texts[i] = codecs.Text(text)
	}
	c.Request.Inputs = texts
	return true, nil
}

// mayBeOwn looks for the special tokens that a model puts first and last. In a
// batch of OpenAI's ids, a few lists may have one of them by chance.
func mayBeOwn(lists []codecs.TokenIDs, first, last codecs.TokenSpan) bool {
	opens := func(ids codecs.TokenIDs) bool { return first.Special && ids[0] == first.ID }
	closes := func(ids codecs.TokenIDs) bool { return last.Special && ids[len(ids)-1] == last.ID }
	return slices.ContainsFunc(lists, func(ids codecs.TokenIDs) bool { return len(ids) == 0 || opens(ids) && closes(ids) }) ||
		!slices.ContainsFunc(lists, func(ids codecs.TokenIDs) bool { return !opens(ids) && !closes(ids) })
}

// isOpenAIs reports whether OpenAI's tokenizer would give these very ids for what they spell. Another's soon fail that.
func isOpenAIs(ids codecs.TokenIDs) bool {
	// Tokenizing is slow for a long word, and a cut may change the last few tokens.
	const sample, unsure = 32, 4
	sure := len(ids)
	if sure > sample {
		ids, sure = ids[:sample], sample-unsure
	}
	text, _ := spellOpenAIs(ids)
	again, _, err := cl100k().Encode(text)
	return err == nil && len(again) >= sure && slices.EqualFunc(ids[:sure], again[:sure], func(id int32, other uint) bool { return uint(id) == other })
}

func spellOpenAIs(ids codecs.TokenIDs) (text string, isText bool) {
	tokens := make([]uint, len(ids))
	for i, id := range ids {
		tokens[i] = uint(id)
	}
	text, err := cl100k().Decode(tokens)
	// A client that splits a long text may cut a character at either end.
	inside := strings.TrimFunc(text, func(r rune) bool { return r == utf8.RuneError })
	return strings.ToValidUTF8(text, "\uFFFD"), err == nil && utf8.ValidString(inside)
}
