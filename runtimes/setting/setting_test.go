package setting

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

type everyKind struct {
	text           string
	on             bool
	count, threads int
	object         map[string]any
	options        map[string]string
}

func readEveryKind(text string) (s everyKind, err error) {
	extra, _ := ParsedIfText(text).(map[string]any)
	err = Readers{
		"text": Text(&s.text), "on": Bool(&s.on), "count": Count(&s.count), "threads": Threads(&s.threads),
		"object": Object(&s.object), "options": ProviderOptions(&s.options),
	}.Read(extra)
	return s, err
}

var spellings = []string{
	`{"text": "7", "on": true, "count": 1000000, "threads": 4, "object": {"a": 1}, "options": {"b": true, "c": 2147483648}}`,
	`{"text": 7, "on": 1, "count": 1e6, "threads": 4.0, "object": {"a": 1}, "options": {"b": 1, "c": 2147483648.0}}`,
	`{"text": " 7", "on": "True ", "count": "1000000\r", "threads": "4.0", "object": "{\"a\": 1}", "options": "{\"b\": true, \"c\": \"2147483648\"}"}`,
}

func TestEverySpellingMeansTheSame(t *testing.T) {
	for _, text := range spellings {
		s, err := readEveryKind(text)
		require.NoError(t, err, text)
		assert.Equal(t, everyKind{"7", true, 1_000_000, 4, map[string]any{"a": int64(1)}, map[string]string{"b": "1", "c": "2147483648"}}, s, text)
	}
}

func TestABadValueIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"text": ["a"]}`:          "setting text is [a], but must be one string",
		`{"on": "maybe"}`:          "must be true or false",
		`{"count": "NaN"}`:         "must be a whole number from 0",
		`{"count": "1,000"}`:       "setting count is 1,000",
		`{"threads": 1.5}`:         "must be a whole number from 1 to 1024",
		`{"object": "{"}`:          "must be an object",
		`{"options": {"a": null}}`: `"a" must be a string`,
	} {
		_, err := readEveryKind(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzReaders(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := readEveryKind(text)
		assert.True(t, s.count >= 0 && s.threads >= 0 && s.threads <= maxThreads)
		if err != nil {
			assert.Equal(t, v2.Invalid, v2.KindOf(err))
		}
	})
}
