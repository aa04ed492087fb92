package tokenizer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each of these would take minutes at the least.
func TestBacktrackingEndsAtALimit(t *testing.T) {
	defer func(usual time.Duration) { maxRegexTime = usual }(maxRegexTime)
	maxRegexTime = 50 * time.Millisecond
	for name, c := range map[string]struct{ regex, text string }{
		"one long search":     {`(a|aa)+$`, strings.Repeat("a", 100) + "b"},
		"many slow matches":   {`a(?=(?:aa)*a?b)`, strings.Repeat("a", 1<<20) + "b"},
		"many short searches": {`(a|aa)+$`, strings.Repeat(strings.Repeat("a", 20)+"b<s>", 1<<16)},
	} {
		files := withRegex(c.regex)
		files[configFile] = `{"bos_token": "<s>"}`
		tok, err := Load(inMemory(files))
		require.NoError(t, err)
		_, err = tok.IDs(c.text, true)
		assert.ErrorContains(t, err, "regular expressions take more than 50ms on this text", name)
	}
}

func TestNormalizersCannotGrowATextWithoutEnd(t *testing.T) {
	doubling := strings.Repeat(`{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},`, 60)
	files := withSection(`"normalizer": {"type": "Sequence", "normalizers": [` + doubling + `{"type": "NFC"}]}`)
	tok, err := Load(inMemory(files))
	require.NoError(t, err)
	const want = "more than 64 times as long"
	_, err = tok.Encode("a", true)
	assert.ErrorContains(t, err, want)
	_, err = tok.EncodePair("b", "a", true)
	assert.ErrorContains(t, err, want)
	_, _, err = tok.EncodeWindows(Truncation{MaxLength: 8}, true, "a")
	assert.ErrorContains(t, err, want)
	assert.Equal(t, []int32{1}, must(tok.IDs("b", true)))

	files[addedTokensFile] = `{"aaa": 3}`
	_, err = Load(inMemory(files))
	assert.ErrorContains(t, err, want)
}

func TestDecodersCannotGrowATextWithoutEnd(t *testing.T) {
	const doubling = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},`
	load := func(decoders string) (*Tokenizer, error) {
		return Load(inMemory(withSection(`"decoder": {"type": "Sequence", "decoders": [` + decoders + `{"type": "Fuse"}]}`)))
	}
	tok, err := load(strings.Repeat(doubling, 6))
	require.NoError(t, err)
	assert.Len(t, tok.Join([]string{"a"}), 64)
	for _, decoders := range []string{
		strings.Repeat(doubling, 7),
		`{"type": "Fuse"},` + strings.Repeat(doubling, 7),
		strings.Repeat(`{"type": "Replace", "pattern": {"Regex": "b?"}, "content": "a"},`, 7),
	} {
		_, err := load(decoders)
		assert.ErrorContains(t, err, "decoder: its replacements could make a text more than 64 times as long")
	}
}

// Quadratic work would outlast the test's deadline.
func TestVeryManyAddedTokens(t *testing.T) {
	const count = 100_000
	var listed []string
	for i := range count {
		listed = append(listed, fmt.Sprintf(`"<%d>"`, i))
	}
	tok, err := Load(inMemory(withConfig(`{"additional_special_tokens": [` + strings.Join(listed, ",") + `]}`)))
	require.NoError(t, err)
	ids := must(tok.IDs(strings.Repeat("<99999>", count), true))
	assert.Equal(t, []int{count, 3 + 99999}, []int{len(ids), int(ids[0])})
}
