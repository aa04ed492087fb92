package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAGuessIsAsLongAsItsMatchWarrants(t *testing.T) {
	for name, c := range map[string]struct {
		text, source  string
		caution, most int
		want          string
	}{
		"no match":                   {text: "abcdefg", most: 8},
		"too short a match":          {text: "abcdef ab", most: 8},
		"the shortest match":         {text: "abcdef abc", most: 8, want: "d"},
		"a longer one":               {text: "abcdefghijk abcde", most: 8, want: "fgh"},
		"no more than there is room": {text: "abcdefghijk abcde", most: 2, want: "fg"},
		"the longest match wins":     {text: "abcd12 bcd34 abcd", most: 8, want: "12"},
		"and then the latest":        {text: "abc1,abc2;abc", most: 8, want: "2"},
		"a cycle goes on":            {text: "ababababab", most: 5, want: "ababa"},
		"misses ask for more":        {text: "abcdefghijk abcde", caution: 2, most: 8, want: "f"},
		"a source is copied":         {text: "-abcdef", source: "abcdefgh", most: 8, want: "gh"},
	} {
		d := drafter{caution: c.caution}
		assert.Equal(t, c.want, string(d.guess(nil, []rune(c.text), []rune(c.source), c.most)), name)
	}
}

func TestMissesBackOffAndHitsRecover(t *testing.T) {
	var d drafter
	text := []rune("abcdefghijk abcde")
	for _, want := range []int{3, 2, 1, 0} {
		assert.Len(t, d.guess(nil, text, nil, 8), want)
		d.learn(0)
	}
	d.learn(4)
	assert.Len(t, d.guess(nil, text, nil, 8), 3)
}
