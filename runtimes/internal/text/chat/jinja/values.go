package jinja

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// A value is nil, a bool, an int, a float64, a string, a []any, a *Dict or one
// of these. Only a namespace ever changes.
type (
	// undefined is what a missing name gives. It prints as nothing.
	undefined struct{ name string }
	tuple     []any
	// generator is what Jinja's lazy filters give. It is true even when empty.
	generator []any
	namespace struct{ *Dict }
	// longInteger is one past 64 bits, which can be printed but not computed with.
	longInteger string
)

func parseInteger(digits string) any {
	if n, err := strconv.Atoi(digits); err == nil {
		return n
	}
	return longInteger(digits)
}

// Dict is a dictionary that keeps its keys in order. A nil one is empty.
type Dict struct {
	keys   []any
	values map[any]any
}

func hashable(key any) bool {
	switch key.(type) {
	case nil, bool, int, float64, string, longInteger:
		return true
	}
	return false
}

// Get returns a key's value.
func (d *Dict) Get(key any) (value any, found bool) {
	if d != nil && hashable(key) {
		value, found = d.values[key]
	}
	return value, found
}

// Set is for building a variable, before any render uses it.
func (d *Dict) Set(key, value any) {
	if d.values == nil {
		d.values = map[any]any{}
	}
	if _, found := d.values[key]; !found {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

// MapStrings copies a value that was read from JSON, with each string and key rewritten.
func MapStrings(value any, rewrite func(string) string) any {
	switch v := value.(type) {
	case string:
		return rewrite(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = MapStrings(item, rewrite)
		}
		return items
	case *Dict:
		d := &Dict{}
		for key, member := range v.all {
			d.Set(MapStrings(key, rewrite), MapStrings(member, rewrite))
		}
		return d
	}
	return value
}

func (d *Dict) all(yield func(key, value any) bool) {
	if d == nil {
		return
	}
	for _, key := range d.keys {
		if !yield(key, d.values[key]) {
			return
		}
	}
}

func (r *renderer) set(d *Dict, key, value any) {
	if !hashable(key) {
		fail("%s cannot be a key", typeName(key))
	}
	r.step(1)
	r.read(key)
	if d.values == nil {
		r.allocate(8, itemBytes)
	}
	if _, found := d.values[key]; !found {
		r.allocate(2, itemBytes)
	}
	d.Set(key, value)
}

// update copies in a dictionary, or a list of pairs.
func (r *renderer) update(d *Dict, from any) {
	if other, ok := from.(*Dict); ok {
		from = r.pairs(other)
	}
	for _, item := range r.items(from) {
		pair := r.items(item)
		if len(pair) != 2 {
			fail("a dictionary is made of pairs, not of %d values", len(pair))
		}
		r.set(d, pair[0], pair[1])
	}
}

func (r *renderer) pairs(d *Dict) []any {
	r.allocate(len(d.keys), 2*itemBytes)
	return r.transform(d.keys, func(key any) any { return tuple{key, d.values[key]} })
}

func typeName(value any) string {
	switch value.(type) {
	case nil:
		return "none"
	case undefined:
		return "an undefined value"
	case bool:
		return "a boolean"
	case int, float64, longInteger:
		return "a number"
	case string:
		return "a string"
	case []any, tuple, generator:
		return "a list"
	case *Dict:
		return "a dictionary"
	case function:
		return "a function"
	}
	return "an object"
}

func defined(value any) any {
	if missing, ok := value.(undefined); ok {
		fail("%.60q is undefined", missing.name)
	}
	return value
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func truth(value any) bool {
	switch v := value.(type) {
	case nil, undefined:
		return false
	case string:
		return v != ""
	case []any:
		return len(v) > 0
	case tuple:
		return len(v) > 0
	case *Dict:
		return len(v.keys) > 0
	}
	n, isNumber := asFloat(value)
	return !isNumber || n != 0
}

func asInt(value any) (int, bool) {
	if value == true {
		return 1, true
	}
	n, ok := value.(int)
	return n, ok || value == false
}

func asFloat(value any) (float64, bool) {
	if n, ok := asInt(value); ok {
		return float64(n), true
	}
	f, ok := value.(float64)
	return f, ok
}

func asList(value any) ([]any, bool) {
	switch v := value.(type) {
	case []any:
		return v, true
	case tuple:
		return v, true
	case generator:
		return v, true
	}
	return nil, false
}

func needInt(value any) int {
	n, ok := asInt(defined(value))
	if !ok {
		fail("expected a whole number, not %s", typeName(value))
	}
	return n
}

func needString(value any) string {
	text, ok := defined(value).(string)
	if !ok {
		fail("expected a string, not %s", typeName(value))
	}
	return text
}

// items are what a loop over the value sees. They must not be changed.
func (r *renderer) items(value any) []any {
	switch v := value.(type) {
	case undefined:
		return nil
	case *Dict:
		return v.keys
	case string:
		r.allocate(len(v), itemBytes)
		characters := make([]any, 0, len(v))
		for _, c := range v {
			characters = append(characters, string(c))
		}
		return characters
	}
	items, ok := asList(value)
	if !ok {
		fail("cannot loop over %s", typeName(value))
	}
	return items
}

func (r *renderer) length(value any) int {
	if text, ok := value.(string); ok {
		return utf8.RuneCountInString(text)
	}
	if value == nil {
		fail("none has no length")
	}
	return len(r.items(value))
}

func (r *renderer) join(a, b []any) []any {
	r.allocate(len(a)+len(b), itemBytes)
	return slices.Concat(a, b)
}

func (r *renderer) transform(items []any, change func(any) any) []any {
	changed := r.join(items, nil)
	for i, item := range changed {
		r.step(1)
		changed[i] = change(item)
	}
	return changed
}

func (r *renderer) keep(items []any, wanted func(any) bool) (kept []any) {
	for _, item := range items {
		if r.step(1); wanted(item) {
			r.allocate(1, itemBytes)
			kept = append(kept, item)
		}
	}
	return kept
}
