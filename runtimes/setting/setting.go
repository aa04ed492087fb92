// Package setting reads the value of a setting, for the repository and for a
// runtime's keys of parameters.extra. Any value may be quoted, since variables,
// config.pbtxt and Seldon have only strings.
package setting

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

const maxThreads = 1024

// Reader stores one setting. Its error says what the value must be.
type Reader func(value any) error

// Readers has the reader of each key.
type Readers map[string]Reader

// Names lists the keys, sorted.
func (r Readers) Names() []string { return slices.Sorted(maps.Keys(r)) }

// Read passes over keys that are null or have no reader.
func (r Readers) Read(extra v2.Parameters) error {
	for _, name := range r.Names() {
		if value := extra[name]; value != nil {
			if err := r[name](value); err != nil {
				return v2.Errorf(v2.Invalid, "setting %s is %.80s, but %w", name, fmt.Sprint(value), err)
			}
		}
	}
	return nil
}

// Scalar spells a string, a number or a boolean.
func Scalar(value any) (text string, ok bool) {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case nil, []any, map[string]any, v2.Parameters:
		return "", false
	}
	return strings.TrimSpace(fmt.Sprint(value)), true
}

// Text takes any single value.
func Text(into *string) Reader {
	return func(value any) error {
		text, ok := Scalar(value)
		if !ok {
			return errors.New("must be one string")
		}
		*into = text
		return nil
	}
}

// Bool takes the spellings that MLServer does.
func Bool(into *bool) Reader {
	return func(value any) error {
		switch text, _ := Scalar(value); strings.ToLower(text) {
		case "true", "t", "yes", "y", "on", "1":
			*into = true
		case "false", "f", "no", "n", "off", "0":
			*into = false
		default:
			return errors.New("must be true or false")
		}
		return nil
	}
}

// Count takes a whole number of 0 or more.
func Count(into *int) Reader { return Integer(into, 0, math.MaxInt32) }

// Threads takes the size of a pool.
func Threads(into *int) Reader { return Integer(into, 1, maxThreads) }

// Integer takes a whole number in a range.
func Integer[T int | int64](into *T, least, most T) Reader {
	return func(value any) error {
		text, _ := Scalar(value)
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || n != math.Trunc(n) || n < float64(least) || n > float64(most) {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		*into = T(n)
		return nil
	}
}

// Object takes a JSON object.
func Object(into *map[string]any) Reader {
	return func(value any) error {
		switch object := ParsedIfText(value).(type) {
		case map[string]any:
			*into = object
		case v2.Parameters:
			*into = object
		default:
			return errors.New("must be an object")
		}
		return nil
	}
}

// ProviderOptions spells each member as an execution provider reads it.
func ProviderOptions(into *map[string]string) Reader {
	return func(value any) error {
		var options map[string]any
		if err := Object(&options)(value); err != nil {
			return fmt.Errorf(`%w such as {"gpu_mem_limit": 2147483648}`, err)
		}
		*into = map[string]string{}
		for key, option := range options {
			if on, isBool := option.(bool); isBool {
				option = map[bool]int{false: 0, true: 1}[on]
			}
			text, ok := Scalar(option)
			if !ok {
				return fmt.Errorf("%q must be a string, a number or a boolean", key)
			}
			(*into)[key] = text
		}
		return nil
	}
}

// ParsedIfText opens a JSON object or list that is held in a string.
func ParsedIfText(value any) any {
	if text, isText := value.(string); isText && strings.IndexAny(strings.TrimSpace(text), "[{") == 0 {
		if parsed, err := v2.ParseJSON([]byte(text)); err == nil {
			return parsed
		}
	}
	return value
}

// Report logs that a setting has no effect.
func Report(logger *slog.Logger, name, reason string) {
	logger.Warn("setting not honoured", "setting", name, "reason", reason)
}
