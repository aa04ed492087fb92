package generate

import (
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

func TestTokensJoinIntoTheirTextAndPointIntoIt(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	words := rapid.SliceOfN(rapid.SampledFrom([]string{"the", "a", " ", "\n", ".", "🦊", "猫"}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		text := "a" + strings.Join(words.Draw(t, "words"), "")
		ids, err := llama2.IDs(text, true)
		require.NoError(t, err)
		check := func(tokens []codecs.Token) {
			var texts, bytes string
			for _, token := range tokens {
				start := len(bytes)
				for start < len(text) && !utf8.RuneStart(text[start]) {
					start--
				}
				require.Equal(t, start, token.Offset, "%+v", token)
				if !token.Special {
					texts, bytes = texts+token.Text, bytes+token.Bytes
				}
				if utf8.ValidString(bytes) {
					require.Equal(t, bytes, texts, "a character is in the token that completes it")
				}
			}
			require.Equal(t, text, bytes)
		}

		writer := newTextWriter(llama2, &codecs.GenerateOptions{Details: true}, "", &engine.Request{Prompt: ids[:1]})
		for _, id := range ids[1:] {
			writer.write(engine.Event{Token: id})
		}
		check(writer.result.Tokens)
		for _, sent := range [][]int32{nil, ids} {
			offsets, err := promptOffsets(llama2, text, sent, ids, &codecs.GenerateOptions{})
			require.NoError(t, err)
			check(describePrompt(llama2, ids, text, offsets, engine.Event{}))
		}
	})
}

func TestTokensAfterOddOnes(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	id := func(token string) int32 {
		id, found := llama2.TokenID(token)
		require.True(t, found, token)
		return id
	}
	last := func(cleansUp bool, tokens ...string) (token codecs.Token) {
		s := newSpeller(llama2, []int32{id("▁the")}, 0, cleansUp)
		for _, name := range tokens {
			token = s.next(sample.Scored{Token: id(name)}, []sample.Scored{{Token: id("▁it")}}, false)
		}
		return token
	}
	assert.Equal(t, " it", last(false, "<s>", "a").Top[0].Text, "a rival keeps its space after a special token")
	assert.Equal(t, " it", last(false, "<0xF0>", "<0x9F>").Top[0].Text, "and inside a character")
	assert.Equal(t, len("\uFFFD\uFFFD"), last(false, "<0x0A>", "<0xF0>", "a").Offset)
	assert.Equal(t, len("a."), last(true, "a", "▁", ".", "a").Offset)
}

func TestARunOfByteTokensIsSpelledInLinearSpace(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	newline, _ := llama2.TokenID("<0x0A>")
	ids := slices.Repeat([]int32{newline}, 10_000)
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	offsets, err := promptOffsets(llama2, llama2.Decode(ids, true), ids, ids[:1], &codecs.GenerateOptions{})
	goruntime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Equal(t, []int{len(ids) - 1}, offsets)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1000*len(ids)))
}

func TestAHeldSpaceThatTheDecoderDrops(t *testing.T) {
	llama2 := loadLlama2Tokenizer(t)
	space, _ := llama2.TokenID("<0x20>")
	const padding = 1 << 20 // A model may have more embeddings than its tokenizer has tokens.
	assert.Empty(t, describePrompt(llama2, []int32{space, padding}, "", nil, engine.Event{})[1].Text)
}
