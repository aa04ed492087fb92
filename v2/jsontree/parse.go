package jsontree

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/v2/internal/jsonscan"
)

// maxNesting only protects the stack. Requests have a lower limit of their own.
const maxNesting = 1000

// LimitError is the error for JSON that passes a limit of its [Parser].
type LimitError struct {
	// IsDepth tells the limit on nesting from that on values.
	IsDepth bool
	Limit   int
}

func (e *LimitError) Error() string {
	if e.IsDepth {
		return fmt.Sprintf("the JSON is nested too deeply: more than %d levels", e.Limit)
	}
	return fmt.Sprintf("the JSON holds more than %d values", e.Limit)
}

// Parser reads one JSON value, after any byte order mark. A syntax error gives
// its line, column and cause. The zero value is ready to use.
type Parser struct {
	// MaxDepth may lower the limit on nesting from 1,000 levels.
	MaxDepth int
	// MaxValues, unless 0, bounds the values inside the outermost, which take
	// far more memory than their text.
	MaxValues int
	// RepeatsKeys leaves a duplicate key in a tree, for its reader to judge.
	RepeatsKeys bool
}

// Tree reads a tree.
func (p Parser) Tree(data []byte) (any, error) { return p.parse(data, p.tree) }

// Plain reads into the types that v2.Parameters holds. If the value is an
// object, those of its members that trees names are read as trees instead.
func (p Parser) Plain(data []byte, trees ...string) (any, error) {
	return p.parse(data, func(s *jsonscan.Scanner) (any, error) {
		if len(trees) == 0 || s.Peek() != '{' {
			return s.Value()
		}
		object := map[string]any{}
		err := s.Members(false, func(key string) (err error) {
			if slices.Contains(trees, key) {
				object[key], err = p.tree(s)
			} else {
				object[key], err = s.Value()
			}
			return err
		})
		return object, cmp.Or(err, s.Count())
	})
}

func (p Parser) parse(data []byte, read func(*jsonscan.Scanner) (any, error)) (any, error) {
	depth := min(cmp.Or(p.MaxDepth, maxNesting), maxNesting)
	s := jsonscan.New(data, jsonscan.Limits{Depth: depth, Values: cmp.Or(p.MaxValues, math.MaxInt-1) + 1})
	value, err := read(&s)
	if err == nil {
		err = s.End()
	}
	switch {
	case errors.Is(err, jsonscan.ErrTooDeep):
		return nil, &LimitError{IsDepth: true, Limit: depth}
	case errors.Is(err, jsonscan.ErrTooManyValues):
		return nil, &LimitError{Limit: p.MaxValues}
	case err != nil:
		return nil, err
	}
	return value, nil
}

func (p Parser) tree(s *jsonscan.Scanner) (any, error) {
	first := s.Peek()
	if first != '{' && first != '[' && !s.AtNumber() {
		return s.Value()
	}
	if err := s.Count(); err != nil {
		return nil, err
	}
	switch first {
	case '{':
		object := Object{}
		err := s.Members(p.RepeatsKeys, func(key string) error {
			value, err := p.tree(s)
			object = object.With(key, value)
			return err
		})
		return object, err
	case '[':
		array := Array{}
		err := s.Array(func() error {
			item, err := p.tree(s)
			array = append(array, item)
			return err
		})
		return array, err
	default:
		digits, err := s.Raw()
		return json.Number(digits), err
	}
}
