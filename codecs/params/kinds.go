package params

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// kind is a parameter's type. Each takes every spelling that loses nothing,
// because MLServer's gRPC messages have no place for a float or a list.
type kind struct {
	// noun completes "must be ...".
	noun   string
	decode func(raw any) (any, error)
	// schema is the kind's JSON Schema, given the keywords that bound its numbers.
	schema func(bounds object) object
}

type object = map[string]any

// errWrongKind stands for the message that names the parameter's type and range.
var errWrongKind = errors.New("wrong kind of value")

var (
	booleanKind = kind{"true or false", boxed(DecodeBoolean), func(object) object { return typed("boolean", nil) }}
	integerKind = kind{"an integer", boxed(DecodeInteger), func(bounds object) object { return typed("integer", bounds) }}
	numberKind  = kind{"a number", boxed(DecodeNumber), func(bounds object) object { return typed("number", bounds) }}
	seedKind    = kind{"an integer from -1 to 2^64-1", decodeSeed, func(object) object {
		return typed("integer", object{"minimum": -1, "maximum": uint64(math.MaxUint64)})
	}}
	stringsKind = kind{"a string or a list of strings", boxed(decodeWords), func(object) object {
		return oneOrMany(typed("string", object{"maxLength": maxStopStringBytes}))
	}}
	tokenIDsKind = kind{"a token id or a list of token ids", boxed(decodeTokenIDs), func(bounds object) object {
		return oneOrMany(typed("integer", bounds))
	}}
	earlyStoppingKind = kind{`true, false or "never"`, decodeEarlyStopping, func(object) object {
		return object{"oneOf": []any{typed("boolean", nil), typed("string", object{"enum": []any{"never"}})}}
	}}
	tokenListsKind = kind{"a list of lists of token ids", boxed(decodeTokenLists), func(object) object {
		return typed("array", object{"items": typed("array", object{"items": typed("integer", object{"minimum": 0})})})
	}}
	truncationKind = kind{"true, false or a token count", decodeTruncation, func(bounds object) object {
		return object{"oneOf": []any{typed("boolean", nil), typed("integer", bounds)}}
	}}
)

func boxed[T any](decode func(any) (T, error)) func(any) (any, error) {
	return func(raw any) (any, error) { return decode(raw) }
}

// DecodeBoolean also takes 0, 1, and the words in any case.
func DecodeBoolean(raw any) (bool, error) {
	if b, ok := asBoolean(raw); ok {
		return b, nil
	}
	if n, err := DecodeInteger(raw); err == nil && (n == 0 || n == 1) {
		return n == 1, nil
	}
	return false, errWrongKind
}

func asBoolean(raw any) (value, ok bool) {
	if text, isText := raw.(string); isText {
		text = strings.TrimSpace(text)
		value = strings.EqualFold(text, "true")
		return value, value || strings.EqualFold(text, "false")
	}
	value, ok = raw.(bool)
	return value, ok
}

// DecodeNumber also takes a number in a string. It refuses NaN and infinity.
func DecodeNumber(raw any) (float64, error) {
	number := math.NaN()
	switch v := reflect.ValueOf(raw); {
	case v.CanInt():
		number = float64(v.Int())
	case v.CanUint():
		number = float64(v.Uint())
	case v.CanFloat():
		number = v.Float()
	case v.Kind() == reflect.String:
		if parsed, err := strconv.ParseFloat(strings.TrimSpace(v.String()), 64); err == nil {
			number = parsed
		}
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errWrongKind
	}
	return number, nil
}

// DecodeInteger stays within 32 bits, so that sums of lengths cannot overflow.
func DecodeInteger(raw any) (int, error) {
	number, err := DecodeNumber(raw)
	if err != nil || number != math.Trunc(number) || number < math.MinInt32 {
		return 0, errWrongKind
	}
	if number > math.MaxInt32 {
		return 0, fmt.Errorf("%s exceeds the largest integer allowed, %d", quote.Value(raw), math.MaxInt32)
	}
	return int(number), nil
}

// randomSeed is the decoded seed -1, which overrides a default seed.
type randomSeed struct{}

// decodeSeed returns a uint64 or a randomSeed.
func decodeSeed(raw any) (any, error) {
	switch v := reflect.ValueOf(raw); {
	case v.CanUint():
		return v.Uint(), nil
	case v.CanInt() && v.Int() >= 0:
		return uint64(v.Int()), nil
	case v.Kind() == reflect.String:
		if seed, err := strconv.ParseUint(strings.TrimSpace(v.String()), 10, 64); err == nil {
			return seed, nil
		}
	}
	// From 2^53 on, a float may not be the integer that its sender meant.
	number, err := DecodeNumber(raw)
	if err != nil || number != math.Trunc(number) || number < -1 || number >= 1<<53 {
		return nil, errWrongKind
	}
	if number == -1 {
		return randomSeed{}, nil
	}
	return uint64(number), nil
}

// decodeEarlyStopping returns a bool or "never".
func decodeEarlyStopping(raw any) (any, error) {
	if raw == "never" {
		return raw, nil
	}
	return DecodeBoolean(raw)
}

// decodeTruncation returns a bool or an int. The words are the tokenizers' strategies.
func decodeTruncation(raw any) (any, error) {
	if b, ok := asBoolean(raw); ok {
		return b, nil
	}
	switch text, _ := raw.(string); text {
	case "longest_first", "only_first":
		return true, nil
	case "do_not_truncate":
		return false, nil
	}
	count, err := DecodeInteger(raw)
	if count == -1 { // vLLM's word for the model's limit.
		return true, nil
	}
	return count, err
}

func decodeStrings(raw any) ([]string, error) {
	if text, ok := raw.(string); ok {
		if text == "" { // Clients that must fill every tensor send this for "none".
			return nil, nil
		}
		if strings.HasPrefix(text, "['") && strings.HasSuffix(text, "']") {
			return nil, fmt.Errorf("%s is a list as Python prints it; write it as JSON, with double quotes", quote.Value(raw))
		}
		// A text such as "[1]" is no list of strings, so it stands for itself.
		if list, err := DecodeList(listInString(text), DecodeString); err == nil {
			return list, nil
		}
	}
	return DecodeList(raw, DecodeString)
}

// decodeWords also takes [""] for none, as Triton's clients send it.
func decodeWords(raw any) ([]string, error) {
	words, err := decodeStrings(raw)
	if len(words) == 1 && words[0] == "" {
		return nil, err
	}
	return words, err
}

// DecodeString refuses what is not UTF-8.
func DecodeString(raw any) (string, error) {
	text, ok := raw.(string)
	if !ok {
		return "", errWrongKind
	}
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("%s is not valid UTF-8", quote.Value(raw))
	}
	return text, nil
}

// listInString returns the JSON list that text holds, or else text.
func listInString(text string) any {
	if strings.HasPrefix(trimJSON(text), "[") {
		if list, err := ParseEmbeddedJSON(text, MaxEmbeddedValues); err == nil {
			return list
		}
	}
	return text
}

// DecodeList takes a lone item for a list of one.
func DecodeList[T any](raw any, decodeItem func(any) (T, error)) ([]T, error) {
	items := reflect.ValueOf(raw)
	if items.Kind() != reflect.Slice {
		items = reflect.ValueOf([]any{raw})
	}
	var list []T
	for i := range items.Len() {
		item, err := decodeItem(items.Index(i).Interface())
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}
