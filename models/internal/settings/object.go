package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"

	"github.com/ortserve/ortserve/runtimes/setting"
)

// object reads typed values from loosely typed members. It keeps the first
// error, and knows which members nobody asked for.
type object struct {
	prefix   string
	unread   map[string]any
	children []*object
	err      *error

	askedKeys, harmlessKeys []string
	// passedOn are the members that rest has handed to another reader.
	passedOn map[string]any
}

func newObject(members map[string]any) *object {
	return &object{unread: maps.Clone(members), err: new(error)}
}

func (o *object) check(key string, value any, err error) {
	if err != nil && *o.err == nil {
		shown, _ := json.Marshal(value)
		*o.err = fmt.Errorf("%s%s is %.80s, but %w", o.prefix, key, shown, err)
	}
}

func (o *object) fail(key string, value any, want string) {
	o.check(key, value, errors.New("must be "+want))
}

// peek is a member's value, which stays unread.
func (o *object) peek(key string) any {
	o.askedKeys = append(o.askedKeys, key)
	return o.unread[key]
}

func (o *object) has(key string) bool { return o.peek(key) != nil }

func (o *object) take(key string) any {
	value := o.peek(key)
	delete(o.unread, key)
	return value
}

// read leaves the result zero when the member is absent.
func read[T any](o *object, key string, reader func(*T) setting.Reader) (result T) {
	if value := o.take(key); value != nil {
		o.check(key, value, reader(&result)(value))
	}
	return result
}

func (o *object) text(key string) string { return read(o, key, setting.Text) }

func (o *object) boolean(key string) bool { return read(o, key, setting.Bool) }

func (o *object) toInteger(key string, value any, least, most int64) int64 {
	n := least
	o.check(key, value, setting.Integer(&n, least, most)(value))
	return n
}

// maxInteger is the largest that every spelling of a number holds exactly.
const maxInteger = 1<<53 - 1

// integer is 0 when the member is absent.
func (o *object) integer(key string, most int64) int64 {
	value := o.take(key)
	if value == nil || value == "" {
		return 0
	}
	return o.toInteger(key, value, 0, most)
}

func (o *object) integers(key string, least int64) []int64 {
	numbers := []int64{}
	for _, value := range o.list(key) {
		numbers = append(numbers, o.toInteger(key, value, least, maxInteger))
	}
	return numbers
}

func (o *object) number(key string, most float64) float64 {
	value := o.take(key)
	if value == nil || value == "" {
		return 0
	}
	text, _ := setting.Scalar(value)
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > most {
		o.fail(key, value, fmt.Sprintf("a number from 0 to %g", most))
		return 0
	}
	return n
}

// list takes a lone value for a list of one.
func (o *object) list(key string) []any {
	if value := setting.ParsedIfText(o.take(key)); value != nil {
		return asList(value)
	}
	return nil
}

func (o *object) toChild(key string, value any) *object {
	members, ok := setting.ParsedIfText(value).(map[string]any)
	if !ok && value != nil {
		o.fail(key, value, "one object")
	}
	child := &object{prefix: o.prefix + key + ".", unread: maps.Clone(members), err: o.err}
	o.children = append(o.children, child)
	return child
}

func (o *object) child(key string) *object { return o.toChild(key, o.take(key)) }

func (o *object) each(key string) []*object {
	var children []*object
	for i, value := range o.list(key) {
		children = append(children, o.toChild(fmt.Sprintf("%s[%d]", key, i), value))
	}
	return children
}

// rest takes every member that is still unread.
func (o *object) rest() map[string]any {
	o.passedOn, o.unread = o.unread, nil
	return o.passedOn
}

// merged lays over on top of under, object by object, changing neither.
func merged(under, over map[string]any) map[string]any {
	result := make(map[string]any, len(under)+len(over))
	maps.Copy(result, under)
	for key, value := range over {
		below, belowIsObject := result[key].(map[string]any)
		if above, ok := value.(map[string]any); ok && belowIsObject {
			result[key] = merged(below, above)
		} else if _, taken := result[key]; !taken || value != nil && value != "" {
			result[key] = value
		}
	}
	return result
}
