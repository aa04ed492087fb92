package jsonscan

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var roomy = Limits{Depth: 100, Values: 1 << 20}

// stricterCauses are the refusals of text that encoding/json accepts.
var stricterCauses = regexp.MustCompile(`duplicate key|not UTF-8|surrogate pair|is too large|too deeply`)

func FuzzValueAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -2.5e3, "\u00e9\ud83d\ude00\n", true, false, null], "b": {}}`, `[1,]`, `{"a":1,"a":2}`,
		`"\ud83d"`, `18446744073709551615`, `-`, `0.1e`, "\"\xff\"", `[NaN]`, `0.12345678901234567890123`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := New(data, roomy)
		got, err := s.Value()
		if err == nil {
			err = s.End()
		}
		var want any
		wantErr := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &want)
		if err != nil {
			require.True(t, wantErr != nil || stricterCauses.MatchString(err.Error()), "refused: %v", err)
			return
		}
		require.NoError(t, wantErr)
		require.Equal(t, want, asFloats(got))

		s = New(data, roomy)
		raw, err := s.Raw()
		require.NoError(t, err)
		require.True(t, json.Valid(raw))
	})
}

func asFloats(value any) any {
	switch v := value.(type) {
	case int64:
		return float64(v)
	case uint64:
		return float64(v)
	case []any:
		for i := range v {
			v[i] = asFloats(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = asFloats(v[key])
		}
	}
	return value
}

// requireExactNumber compares each way of reading text with strconv or math/big.
func requireExactNumber(t require.TestingT, text string) {
	// What follows a number decides whether it is read a word at a time.
	for _, after := range []string{"", ",123456789"} {
		start := New([]byte(text+after), roomy)

		s := start
		want, err := strconv.ParseFloat(text, 64)
		got, ok := s.Float64()
		require.Equal(t, err == nil, ok, text)
		require.True(t, !ok || math.Float64bits(want) == math.Float64bits(got) && string(s.Rest()) == after, text)

		s = start
		want, err = strconv.ParseFloat(text, 32)
		narrow, ok := s.Float32()
		require.Equal(t, err == nil, ok, text)
		require.True(t, !ok || math.Float32bits(float32(want)) == math.Float32bits(narrow), text)

		s = start
		exact, _ := new(big.Rat).SetString(text)
		bits, ok := s.Integer(1<<63, math.MaxUint64)
		require.Equal(t, exact.IsInt() && (exact.Num().IsInt64() || exact.Num().IsUint64()), ok, text)
		require.True(t, !ok || bits == exact.Num().Uint64() || int64(bits) == exact.Num().Int64(), text)
	}
}

const numberPattern = `-?(0|[1-9][0-9]{0,22})(\.0{0,9}[0-9]{1,22})?([eE][-+]?[0-9]{1,3})?`

func TestNumbersAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		requireExactNumber(t, rapid.StringMatching(numberPattern).Draw(t, "text"))
	})
}

func TestFloat32IsExactNextToHalfwayPoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.Float32Range(1e-6, 1e30).Draw(t, "low")
		halfway := (float64(low) + float64(math.Nextafter32(low, math.MaxFloat32))) / 2
		for digits := 14; digits <= 20; digits++ {
			requireExactNumber(t, strconv.FormatFloat(halfway, 'e', digits, 64))
		}
	})
}

func FuzzNumbersAreExact(f *testing.F) {
	for _, seed := range []string{
		"-0", "-0.0", "20.0", "2e1", "18446744073709551616", "-9223372036854775808", "3.4028235e38", "3.4028236e38",
		"1e-46", "16777217", "9007199254740993", "0.00012345678901234567", "1.00000000000000000000", "0e999",
	} {
		f.Add(seed)
	}
	number := regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?$`)
	f.Fuzz(func(t *testing.T, text string) {
		if number.MatchString(text) {
			requireExactNumber(t, text)
		}
	})
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		limits Limits
		want   error
	}{
		{Limits{Depth: 2, Values: 5}, nil},
		{Limits{Depth: 1, Values: 5}, ErrTooDeep},
		{Limits{Depth: 2, Values: 4}, ErrTooManyValues},
	} {
		s := New([]byte(`[[1], {"a": 2}]`), c.limits)
		_, err := s.Value()
		require.ErrorIs(t, err, c.want)
	}
}
