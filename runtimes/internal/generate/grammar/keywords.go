package grammar

import (
	"cmp"
	"encoding/binary"
	"math/big"
	"slices"
	"strings"
)

// assertions are the keywords that are enforced, with the types that they concern.
var assertions = map[string]types{
	"type": 0, "enum": 0, "const": 0, "format": 0, "discriminator": 0,
	"minLength": texts, "maxLength": texts, "pattern": texts,
	"minimum": numbers, "maximum": numbers, "exclusiveMinimum": numbers, "exclusiveMaximum": numbers,
	"items": arrays, "prefixItems": arrays, "additionalItems": arrays, "minItems": arrays, "maxItems": arrays,
	"properties": objects, "required": objects, "additionalProperties": objects, "patternProperties": objects,
	"propertyNames": objects, "minProperties": objects, "maxProperties": objects,
}

// annotations rule no value out.
var annotations = []string{
	"$schema", "$comment", "$defs", "definitions", "$anchor", "title", "description", "default", "example", "examples",
	"deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema", "nullable",
}

func isAnnotation(keyword *value) bool {
	switch keyword.name {
	case "$id": // Any other would change what the $refs beneath it mean.
		return keyword.parent.parent == nil || strings.HasPrefix(keyword.string(), "#")
	case "uniqueItems":
		return keyword.kind == booleans && keyword.text == "false"
	default:
		return slices.Contains(annotations, keyword.name) || strings.HasPrefix(keyword.name, "x-")
	}
}

// keywords are assertions that must all hold. They may come from several
// schemas, through $ref, allOf and the siblings of anyOf.
type keywords []*value

func (k keywords) and(other keywords) keywords {
	both := slices.Concat(k, other)
	slices.SortFunc(both, func(a, b *value) int { return cmp.Compare(a.id, b.id) })
	return slices.Compact(both)
}

// size is the work of reading the keywords once.
func (k keywords) size() int {
	size := 1
	for _, keyword := range k {
		size += 1 + len(keyword.children)
	}
	return size
}

func (k keywords) key() string {
	var key []byte
	for _, keyword := range k {
		key = binary.AppendVarint(key, keyword.id)
	}
	return string(key)
}

func (k keywords) all(names ...string) keywords {
	return slices.DeleteFunc(slices.Clone(k), func(keyword *value) bool { return !slices.Contains(names, keyword.name) })
}

// group returns keywords whose meanings depend on each other, and which so must
// come from one schema.
func (k keywords) group(names ...string) map[string]*value {
	found, group := k.all(names...), map[string]*value{}
	for _, keyword := range found {
		if keyword.parent != found[0].parent {
			keyword.refuse("cannot be enforced together with %s; merge the two schemas", found[0].path())
		}
		group[keyword.name] = keyword
	}
	return group
}

var typeNames = map[string]types{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers, "string": texts, "array": arrays, "object": objects,
}

// allowedTypes are those that the keyword type permits.
func (k keywords) allowedTypes() types {
	allowed := allTypes
	for _, keyword := range k.all("type") {
		names := []*value{keyword}
		if keyword.kind == arrays {
			names = keyword.children
		}
		var named types
		for _, name := range names {
			if typeNames[name.string()] == 0 {
				name.refuse("%s is not a type", excerpt(name.text))
			}
			named |= typeNames[name.text]
		}
		allowed &= named
	}
	return allowed
}

// intendedTypes takes a schema that has no type, but has properties, to mean an object.
func (k keywords) intendedTypes() types {
	var implied types
	for _, keyword := range k {
		switch keyword.name {
		case "type":
			return k.allowedTypes()
		case "format":
			implied |= texts
		default:
			implied |= assertions[keyword.name]
		}
	}
	return cmp.Or(implied, allTypes)
}

// bounds reads a pair such as minItems and maxItems.
func (k keywords) bounds(least, most string) count {
	bounds := uncounted
	for _, keyword := range k.all(least, most) {
		n := keyword.number()
		if !n.IsInt() || n.Sign() < 0 {
			keyword.refuse("must be an integer of 0 or more")
		}
		size := int32(unbounded)
		if n.Cmp(big.NewRat(unbounded, 1)) < 0 {
			size = int32(n.Num().Int64())
		}
		if keyword.name == least {
			bounds.need = max(bounds.need, size)
		} else {
			bounds.room = min(bounds.room, size)
		}
	}
	return bounds
}

// required includes a discriminator's tag, which Pydantic needs even where it has a default.
func (k keywords) required() (names []string) {
	for _, keyword := range k.all("required") {
		for _, name := range keyword.list() {
			names = append(names, name.string())
		}
	}
	return append(names, k.tags()...)
}

func (k keywords) tags() (names []string) {
	for _, keyword := range k.all("discriminator") {
		if tag := keyword.members["propertyName"]; tag != nil {
			names = append(names, tag.string())
		}
	}
	return names
}
