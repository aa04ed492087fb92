package codecs

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-playground/validator/v10"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// argument is a key and its value as a caller sent them.
type argument struct {
	name  string
	value any
	// place says where it was found, for messages.
	place string
}

// argumentsOf lists parameters by name, so that messages do not vary.
func argumentsOf(parameters map[string]any, place string) []argument {
	arguments := make([]argument, 0, len(parameters))
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		arguments = append(arguments, argument{name, parameters[name], place})
	}
	return arguments
}

// values are decoded and validated arguments, by their parameter's own name.
type values map[string]any

// valueOf is zero for a parameter that is unset or holds another type.
func valueOf[T any](v values, name string) T {
	value, _ := v[name].(T)
	return value
}

func (v values) has(name string) bool { return v[name] != nil }

// decode validates the arguments on the allowlist, and names the others.
func (s *scope) decode(arguments []argument) (decoded values, unknown []string, err error) {
	decoded = values{}
	sources := map[string]argument{}
	for _, arg := range arguments {
		p := s.allowlist[arg.name]
		if p == nil {
			unknown = append(unknown, arg.name)
			continue
		}
		if arg.value == nil {
			if arg.value = p.whenNull; arg.value == nil {
				continue
			}
		}
		value, err := s.decodeValue(p, arg)
		if err != nil {
			return nil, nil, v2.Errorf(v2.Invalid, "%s: %w", arg.name, err)
		}
		if first, ok := sources[p.name]; ok && !reflect.DeepEqual(decoded[p.name], value) {
			return nil, nil, v2.Errorf(v2.Invalid, "%s is set twice and the values disagree: %s is %s in %s, but %s is %s in %s; send it once",
				p.name, first.name, quote.Value(first.value), first.place, arg.name, quote.Value(arg.value), arg.place)
		}
		decoded[p.name], sources[p.name] = value, arg
	}
	return decoded, unknown, nil
}

func (s *scope) decodeValue(p *parameter, arg argument) (any, error) {
	value, err := p.kind.decode(arg.value)
	if errors.Is(err, errWrongKind) || err == nil && !p.inBounds(value) {
		return nil, fmt.Errorf("must be %s, not %s", p.expectation(), quote.Value(arg.value))
	}
	if err == nil && p.limit != nil {
		err = p.limit(value, s)
	}
	if err != nil {
		return nil, err
	}
	if arg.name == p.opposite {
		return !value.(bool), nil
	}
	return value, nil
}

var validate = validator.New()

func (p *parameter) inBounds(value any) bool {
	switch value.(type) {
	case int, float64:
		return validate.Var(value, p.bounds) == nil
	case []int32:
		return validate.Var(value, "dive,"+p.bounds) == nil
	default:
		return true
	}
}
