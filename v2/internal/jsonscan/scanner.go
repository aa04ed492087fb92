// Package jsonscan reads JSON piece by piece, so that a caller can put numbers
// straight into typed buffers. Its syntax errors give a line, a column and a
// cause that a person can act on.
package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
)

// The errors for passing one of a Scanner's limits.
var (
	ErrTooDeep       = errors.New("JSON is nested too deeply")
	ErrTooManyValues = errors.New("JSON holds too many values")
)

// Limits bound a Scanner's stack and memory.
type Limits struct {
	// Depth caps the nesting of arrays and objects.
	Depth int
	// Values caps the values that Value builds and the keys that Object keeps,
	// in all. A map takes some fifty times the memory of its shortest spelling.
	Values int
}

// Scanner is a position in a JSON text. A copy of one is a bookmark.
type Scanner struct {
	data []byte
	pos  int
	// left is what remains of the limits.
	left Limits
}

// New starts at the beginning of data, past any byte order mark.
func New(data []byte, limits Limits) Scanner {
	return Scanner{data: bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")), left: limits}
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// Rest is the text not yet read.
func (s *Scanner) Rest() []byte { return s.data[s.pos:] }

// End fails unless only white space is left.
func (s *Scanner) End() error {
	if s.Peek(); s.pos == len(s.data) {
		return nil
	}
	if startsComment(s.Rest()) {
		return s.errorAt(s.pos, commentCause)
	}
	return s.errorAt(s.pos, "unexpected text after the value, starting with %s", quoteStart(s.Rest()))
}

// Accept reads word if it comes next.
func (s *Scanner) Accept(word string) bool {
	s.Peek()
	end := s.pos + len(word)
	if end > len(s.data) || string(s.data[s.pos:end]) != word {
		return false
	}
	s.pos = end
	return true
}

// Array reads the array that Peek has found, calling element to read each item.
func (s *Scanner) Array(element func() error) error {
	return s.sequence(']', element)
}

// Object reads the object that Peek has found, calling member to read each
// value. A key that comes twice is an error.
func (s *Scanner) Object(member func(key string) error) error {
	return s.Members(false, func(key string) error {
		if err := s.Count(); err != nil {
			return err
		}
		return member(key)
	})
}

// Members is Object for a caller that counts the values, and may let a key repeat.
func (s *Scanner) Members(repeats bool, member func(key string) error) error {
	seen := map[string]bool{}
	return s.members(func(key []byte, at int) error {
		name := string(key)
		if seen[name] {
			return s.errorAt(at, duplicateCause, key)
		} else if !repeats {
			seen[name] = true
		}
		return member(name)
	})
}

// Count takes one value off the limit.
func (s *Scanner) Count() error {
	if s.left.Values--; s.left.Values < 0 {
		return ErrTooManyValues
	}
	return nil
}

func (s *Scanner) members(member func(key []byte, at int) error) error {
	return s.sequence('}', func() error {
		if s.Peek() != '"' {
			return s.unexpected(aKey)
		}
		at := s.pos
		key, err := s.Text()
		if err != nil {
			return err
		}
		if s.Peek() != ':' {
			return s.unexpected("a colon after the key")
		}
		s.pos++
		return member(key, at)
	})
}

func (s *Scanner) sequence(closer byte, item func() error) error {
	if s.left.Depth--; s.left.Depth < 0 {
		return ErrTooDeep
	}
	s.pos++
	for more := s.Peek() != closer; more; {
		if err := item(); err != nil {
			return err
		}
		switch s.Peek() {
		case ',':
			comma := s.pos
			if s.pos++; s.Peek() == closer {
				return s.errorAt(comma, "trailing comma before %q; remove it", closer)
			}
		case closer:
			more = false
		default:
			return s.unexpected(fmt.Sprintf("a comma or %q", closer))
		}
	}
	s.pos++
	s.left.Depth++
	return nil
}

// Value reads anything into nil, bool, string, int64, uint64 (above the int64
// range), float64, []any or map[string]any.
func (s *Scanner) Value() (any, error) {
	if err := s.Count(); err != nil {
		return nil, err
	}
	switch c := s.Peek(); {
	case c == '{':
		object := map[string]any{}
		err := s.members(func(key []byte, at int) (err error) {
			if _, ok := object[string(key)]; ok {
				return s.errorAt(at, duplicateCause, key)
			}
			object[string(key)], err = s.Value()
			return err
		})
		return object, err
	case c == '[':
		array := []any{}
		err := s.Array(func() error {
			item, err := s.Value()
			array = append(array, item)
			return err
		})
		return array, err
	case c == '"':
		text, err := s.Text()
		return string(text), err
	case s.AtNumber():
		return s.numberValue()
	case s.Accept("true"):
		return true, nil
	case s.Accept("false"):
		return false, nil
	case s.Accept("null"):
		return nil, nil
	}
	return nil, s.unexpected(aValue)
}

// Raw checks one value and returns its text. Unlike Value it lets NaN and
// Infinity pass, since the value may be tensor data.
func (s *Scanner) Raw() ([]byte, error) {
	s.Peek()
	start := s.pos
	err := s.skip()
	return s.data[start:s.pos], err
}

func (s *Scanner) skip() (err error) {
	c := s.Peek()
	switch _, end, isNumber := scanDecimal(s.data, s.pos); {
	case isNumber:
		s.pos = end
	case s.AtNumber():
		err = s.numberError(end)
	case c == '{':
		err = s.members(func([]byte, int) error { return s.skip() })
	case c == '[':
		err = s.Array(s.skip)
	case c == '"':
		_, err = s.Text()
	case s.Accept("true"), s.Accept("false"), s.Accept("null"):
	case s.Accept("NaN"), s.Accept("Infinity"), s.Accept("-Infinity"):
	default:
		err = s.unexpected(aValue)
	}
	return err
}

// Mismatch is the error for a next value that is not what field must be. If
// that value is not even JSON, it is the syntax error instead.
func (s *Scanner) Mismatch(field, want string) error {
	raw, err := s.Raw()
	if err != nil {
		return err
	}
	found := fmt.Sprintf("%.40s", raw)
	switch {
	case raw[0] == '{':
		found = "an object"
	case raw[0] == '[':
		found = "an array"
	case len(found) < len(raw):
		found += "..."
	}
	return fmt.Errorf("%s must be %s, not %s", field, want, found)
}
