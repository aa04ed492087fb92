package v2_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestParseJSONKeepsValueAndType(t *testing.T) {
	for text, want := range map[string]any{
		`1`:                               int64(1),
		`1.0`:                             1.0,
		`1e2`:                             100.0,
		`0.4`:                             0.4,
		`9007199254740993`:                int64(9007199254740993),
		`-9223372036854775808`:            int64(math.MinInt64),
		`9223372036854775808`:             uint64(1 << 63),
		`18446744073709551615`:            uint64(math.MaxUint64),
		`-9223372036854775809`:            -0x1p63,
		`1000000000000000019884624838656`: 1e30,
		`"\ud83d\ude00 \u00e9\n\/"`:       "😀 é\n/",
		"\ufeff{\r\n\t\"a\": [null, true, {}]\r\n}\r\n": map[string]any{"a": []any{nil, true, map[string]any{}}},
	} {
		got, err := v2.ParseJSON([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestParseJSONExplainsMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"{\r\n  \"a\": 1,\r\n}":    "line 2, column 9: trailing comma",
		`[1, 2, ]`:                 "line 1, column 6: trailing comma",
		`{'a': 1}`:                 "line 1, column 2: single quotes",
		`{"é": 'b'}`:               "line 1, column 7: single quotes",
		`{“a”: 1}`:                 "line 1, column 2: curly quotes",
		`{"a": True}`:              "line 1, column 7: True is Python; JSON spells it true",
		`[None]`:                   "line 1, column 2: None is Python; JSON spells it null",
		"{\n// why\n}":             "line 2, column 1: JSON has no comments",
		`{"a": 1 /* why */}`:       "line 1, column 9: JSON has no comments",
		`{} # why`:                 "line 1, column 4: JSON has no comments",
		`{max_new_tokens: 1}`:      `line 1, column 2: unquoted key; write "max_new_tokens"`,
		`{"a": hello}`:             `line 1, column 7: unquoted word "hello"`,
		"{\"a\": \"one\ntwo\"}":    "line 1, column 11: raw newline in a string",
		"[\"a\tb\"]":               `line 1, column 4: raw control character '\t'`,
		`{"a": [1, 2`:              "line 1, column 12: the text is cut off",
		`{"a": "bc`:                "line 1, column 10: the text is cut off: it ends inside a string",
		`{"a": tr`:                 "line 1, column 9: the text is cut off",
		"\xff\xfe{\x00}\x00":       "line 1, column 1: the text is UTF-16",
		"{\x00}\x00":               "line 1, column 1: the text is UTF-16",
		"\x00{\x00}":               "line 1, column 1: the text is UTF-16",
		"\x1f\x8b\x08":             "line 1, column 1: the text is compressed with gzip",
		"{}\n{}":                   "line 2, column 1: unexpected text after the value",
		`{"a": 1, "\u0061": 2}`:    `line 1, column 10: duplicate key "a"`,
		"{\"a\": 1\n \"b\": 2}":    `line 2, column 2: expected a comma or '}', found '"'`,
		`{"a" = 1}`:                "line 1, column 6: expected a colon",
		`["C:\models"]`:            "line 1, column 5: unknown escape",
		`["\ud83d"]`:               `line 1, column 3: \ud83d is half of a surrogate pair`,
		"[\"caf\xe9 noir\"]":       "line 1, column 6: byte 0xe9 is not UTF-8",
		`[007]`:                    "line 1, column 2: a number cannot have a leading zero",
		`[1.]`:                     "line 1, column 4: a number needs a digit after '.'",
		`[1e999]`:                  "line 1, column 2: the number 1e999 is too large",
		`[NaN]`:                    "line 1, column 2: NaN is not a JSON number",
		" ":                        "line 1, column 2: the text is empty",
		strings.Repeat("[", 10000): "nested too deeply",
	} {
		_, err := v2.ParseJSON([]byte(text))
		require.ErrorContains(t, err, want, "%.40q", text)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}
