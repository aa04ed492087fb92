package tokenizer

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func idsOf(t *testing.T, tok *Tokenizer, tokens ...string) (ids []int32) {
	for _, token := range tokens {
		id, ok := tok.TokenID(token)
		require.True(t, ok, token)
		require.Equal(t, token, tok.Token(id))
		ids = append(ids, id)
	}
	return ids
}

func TestOffsetsAreBytesOfWholeCharacters(t *testing.T) {
	const text = "\U0010FFFD\xffa"
	e := must(loadSmall(t, "llama2-no-prefix").Encode(text, false))
	assert.Equal(t, []Span{{0, 4}, {4, 5}, {5, 6}}, slices.Compact(slices.Clone(e.Offsets)))
	e.charOffsets(0, text)
	assert.Equal(t, []Span{{0, 1}, {1, 2}, {2, 3}}, slices.Compact(e.Offsets))
}

func TestIDsOutsideTheVocabulary(t *testing.T) {
	tok := loadSmall(t, "qwen")
	outside := []int32{-1, int32(tok.VocabSize()), 1 << 30}
	assert.Empty(t, tok.Decode(outside, false))
	for _, id := range outside {
		assert.Empty(t, tok.Token(id))
		assert.False(t, tok.IsSpecial(id))
	}
}

func TestStreamReleasesTextAsSoonAsItIsCertain(t *testing.T) {
	pieces := func(model string, prompt []string, generated ...string) (pieces []string) {
		tok := loadSmall(t, model)
		stream := tok.NewStream(idsOf(t, tok, prompt...), true)
		for _, id := range idsOf(t, tok, generated...) {
			pieces = append(pieces, stream.Next(id)+"|"+stream.Held())
		}
		return append(pieces, stream.Flush())
	}
	assert.Equal(t, []string{"|", "|", "€|", "|", "\uFFFDa|", "|", "\uFFFD"}, pieces("qwen", nil, "â", "Ĥ", "¬", "â", "a", "â"))
	assert.Equal(t, []string{" |", "a|", ""}, pieces("llama2", []string{"a"}, "▁", "a"))
	assert.Equal(t, []string{"|", "a|", ""}, pieces("llama2", []string{"<s>"}, "▁", "a"))
	assert.Equal(t, []string{"|\n", "|\n", "|\né", "\néa|", ""}, pieces("llama2", []string{"<0x0A>"}, "<0x0A>", "<0xC3>", "<0xA9>", "a"))
	assert.Equal(t, []string{"|\n", "\uFFFD\uFFFD|", "\uFFFD|", ""}, pieces("llama2", nil, "<0x0A>", "<0xFF>", "<0x0A>"))
}

// Quadratic work on any of these would outlast the test's deadline.
func TestLongInputs(t *testing.T) {
	const size = 1 << 20
	for _, model := range []string{"llama2", "qwen", "regex", "t5", "bert", "roberta", "affixes"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			tok := loadSmall(t, model)
			for _, unit := range []string{"a", " ", "\u0301\u0323", "<both> <mask>"} {
				text := strings.Repeat(unit, size/len(unit)) + "b"
				e := must(tok.Encode(text, false))
				e.charOffsets(0, text)
				require.Equal(t, len([]rune(text)), e.Offsets[len(e.IDs)-1].End, "%q", unit)
			}
		})
	}
}

func TestLongRunsInAStream(t *testing.T) {
	const count = 1 << 20
	for _, c := range []struct{ model, token, want string }{
		{"qwen", "â", "\uFFFD"}, {"qwen", "<|im_end|>", ""}, {"llama2", "<0x0A>", "\n"}, {"llama2", "<0xE2>", "\uFFFD"},
	} {
		tok := loadSmall(t, c.model)
		ids := slices.Repeat(idsOf(t, tok, c.token), count)
		assert.True(t, strings.Repeat(c.want, count) == streamed(t, tok.NewStream(nil, true), ids), c)
	}
}

func TestConcurrentUse(t *testing.T) {
	texts := awkwardStrings(t)[:200]
	for _, model := range []string{"llama2", "qwen", "regex", "t5"} {
		alone, shared := loadSmall(t, model), loadSmall(t, model)
		var want []Encoding
		for _, text := range texts {
			want = append(want, must(alone.Encode(text, true)))
		}
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				for i, text := range texts {
					assert.Equal(t, want[i], must(shared.Encode(text, true)))
					assert.Equal(t, alone.Decode(want[i].IDs, true), shared.Decode(must(shared.IDs(text, true)), true))
				}
			})
		}
		group.Wait()
	}
}

func TestScannersEqualTheirRegexes(t *testing.T) {
	matches := func(find matcher, text string) (spans []Span) {
		find([]byte(text), func(start, end int) { spans = append(spans, Span{start, end}) })
		return spans
	}
	texts := rapid.StringOf(rapid.RuneFrom([]rune("''  \n\r\t\u00a0sSſtrRelLvdm1²é.\u0301😀")))
	for regex, scanner := range scanners {
		general, err := regexMatcher(regex)
		require.NoError(t, err)
		rapid.Check(t, func(t *rapid.T) {
			for _, text := range rapid.SliceOfN(texts, 30, 30).Draw(t, "texts") {
				require.Equal(t, matches(general, text), matches(scanner, text), "%q", text)
			}
		})
	}
}

func TestSpaceCleanerEqualsCleanUpSpacesForEverySplit(t *testing.T) {
	parts := rapid.SampledFrom([]string{" ", " ", " ", "'", " '", ".", "?", "!", ",", "n", "t", "n't", "m", "s", "ve", "r", "e", "é"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(parts, 0, 100).Draw(t, "parts"), "")
		var cleaner SpaceCleaner
		for size := 1; size <= len(text); size++ {
			var got strings.Builder
			for piece := range slices.Chunk([]byte(text), size) {
				got.WriteString(cleaner.Push(string(piece)))
			}
			require.Equal(t, CleanUpSpaces(text), got.String()+cleaner.Flush())
		}
	})
}

func TestEveryWindowHasTheTemplatesTypeIDs(t *testing.T) {
	for model, second := range map[string]int32{"bert": 1, "xlmr-pieces": 0} {
		limit := Truncation{MaxLength: 16, Strategy: OnlySecond, Stride: 2}
		windows, count, err := loadSmall(t, model).EncodeWindows(limit, true, "a", strings.Repeat("mill ", 30))
		require.NoError(t, err)
		require.Greater(t, count, 1)
		for window := range windows {
			assert.Equal(t, second, window.TypeIDs[slices.Index(window.SequenceIDs, 1)], model)
		}
	}
}

func TestTruncationRefusals(t *testing.T) {
	tok, long := loadSmall(t, "bert"), strings.Repeat("a ", 20)
	for want, c := range map[string]struct {
		limit Truncation
		texts []string
	}{
		"got 0 texts":                       {Truncation{MaxLength: 8}, nil},
		"stride -1 is negative":             {Truncation{MaxLength: 8, Stride: -1}, []string{long}},
		"beside 2 special tokens":           {Truncation{MaxLength: 2}, []string{long}},
		"stride 6 must be less than the 6":  {Truncation{MaxLength: 8, Stride: 6}, []string{long}},
		"there is none":                     {Truncation{MaxLength: 8, Strategy: OnlySecond}, []string{long}},
		"text 2 beside the other text's 20": {Truncation{MaxLength: 8, Strategy: OnlySecond}, []string{long, ""}},
	} {
		_, _, err := tok.EncodeWindows(c.limit, true, c.texts...)
		assert.ErrorContains(t, err, want)
	}
}
