package params

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-playground/validator/v10"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// ArgumentsOf lists parameters by name, so that messages do not vary.
func ArgumentsOf(parameters map[string]any, place string) []codecs.Argument {
	arguments := make([]codecs.Argument, 0, len(parameters))
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		arguments = append(arguments, codecs.Argument{Name: name, Value: parameters[name], Place: place})
	}
	return arguments
}

// Values are decoded and validated arguments, by their parameter's own name.
type Values map[string]any

// ValueOf is zero for a parameter that is unset or holds another type.
func ValueOf[T any](v Values, name string) T {
	value, _ := v[name].(T)
	return value
}

// Has reports whether the parameter is set.
func (v Values) Has(name string) bool { return v[name] != nil }

// Decode validates the arguments on the allowlist, and returns the others.
func (s *Scope) Decode(arguments []codecs.Argument) (decoded Values, unknown []codecs.Argument, err error) {
	decoded = Values{}
	sources := map[string]codecs.Argument{}
	for _, arg := range arguments {
		p := s.Allowlist[arg.Name]
		if p == nil {
			if !s.holdsAnyway(arg) {
				unknown = append(unknown, arg)
			}
			continue
		}
		if arg.Value == nil {
			if arg.Value = p.whenNull; arg.Value == nil {
				continue
			}
		}
		value, err := s.decodeValue(p, arg)
		if err != nil {
			return nil, nil, codecs.Refuse(arg.Name, "%w", err)
		}
		if first, ok := sources[p.Name]; ok && !reflect.DeepEqual(decoded[p.Name], value) {
			return nil, nil, codecs.Invalid("%s is set twice and the values disagree: %s is %s in %s, but %s is %s in %s; send it once",
				first.Name, first.Name, quote.Value(first.Value), first.Place, arg.Name, quote.Value(arg.Value), arg.Place)
		}
		decoded[p.Name], sources[p.Name] = value, arg
		if arg.Name == p.keptAlias {
			decoded[arg.Name] = value
		}
	}
	return decoded, unknown, nil
}

// holdsAnyway is true of an argument that asks an encoder-decoder to leave its
// prompt out. It always does, and TGI's clients always ask.
func (s *Scope) holdsAnyway(arg codecs.Argument) bool {
	if arg.Name != "return_full_text" || !codecs.Generates(s.task) {
		return false
	}
	echoes, err := DecodeBoolean(arg.Value)
	return err == nil && !echoes
}

func (s *Scope) decodeValue(p *Parameter, arg codecs.Argument) (any, error) {
	value, err := p.kind.decode(arg.Value)
	if errors.Is(err, errWrongKind) || err == nil && !p.inBounds(value) {
		return nil, fmt.Errorf("must be %s, not %s", p.Expectation(), quote.Value(arg.Value))
	}
	if err == nil && p.limit != nil {
		err = p.limit(value, s)
	}
	if err != nil {
		return nil, err
	}
	if arg.Name == p.Opposite {
		return !value.(bool), nil
	}
	return value, nil
}

var validate = validator.New()

func (p *Parameter) inBounds(value any) bool {
	switch value.(type) {
	case int, float64:
		return validate.Var(value, p.bounds) == nil
	case []int32:
		return validate.Var(value, "dive,"+p.bounds) == nil
	default:
		return true
	}
}
