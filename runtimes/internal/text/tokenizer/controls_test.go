package tokenizer

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAControlTokenInALiteralIsText(t *testing.T) {
	for _, name := range smallModels(t) {
		tok := loadSmall(t, name)
		unknown := tok.roleID("unk_token")
		for id := range tok.added.special {
			token := tok.added.tokens[id].Content
			if id == unknown || tok.Token(id) == "<unk>" || !slices.Contains(must(tok.IDs(token, false)), id) {
				continue
			}
			assert.Contains(t, must(tok.Controls("a "+token)), Span{2, 2 + len(token)}, name)
			text, first := token+" a "+token, Span{0, len(token)}
			ids := must(tok.IDs(text, false, first))
			assert.Equal(t, len(ids)-1, slices.Index(ids, id), "%s: only the second %s is a token", name, token)
			assert.Equal(t, ids, must(tok.Encode(text, false, first)).IDs, name)
			assert.Equal(t, must(tok.IDs(text, false)), must(tok.IDs(text, false, Span{len(token) + 1, len(token) + 2})), name)
		}
	}
}

func TestControlsAreFoundHoweverTheyAreSpelled(t *testing.T) {
	tok := must(Load(inMemory(withSection(`"normalizer": {"type": "NFKC"}, "added_tokens": [
		{"id": 3, "content": "<s>", "special": true, "normalized": true}, {"id": 4, "content": "<｜User｜>"}, {"id": 5, "content": "<think>"}]`))))
	for text, want := range map[string][]Span{"a＜s＞": {{1, 8}}, "a<s \n": {{1, 3}}, "<s a <think>": nil} {
		assert.Equal(t, want, must(tok.Controls(text)), text)
	}
	assert.Contains(t, must(tok.Controls("<｜User｜>")), Span{0, 12})
	assert.NotContains(t, must(tok.IDs("a＜s＞", false, Span{1, 8})), int32(3))
}

func TestATextThatNormalizesToAModelsOwnControlPieceIsFound(t *testing.T) {
	tok := loadSmall(t, "t5")
	eos := tok.roleID("eos_token")
	for _, text := range []string{"</s\x7f>", "a <\x7f/ｓ>"} {
		assert.Contains(t, must(tok.IDs(text, false)), eos, text)
		assert.NotContains(t, must(tok.IDs(text, false, must(tok.Controls(text))...)), eos, text)
	}
	assert.Equal(t, []Span{{1, 4}}, must(tok.Controls("a<\x7f/ ")), "the next message could complete it")
}
