package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// keywords are assertions that must all hold. They may come from several
// schemas, through $ref, allOf and the siblings of anyOf.
type keywords []*value

func (k keywords) without(keyword *value) keywords {
	return slices.DeleteFunc(slices.Clone(k), func(other *value) bool { return other == keyword })
}

// binding leaves out those that are moot.
func (k keywords) binding() keywords {
	return slices.DeleteFunc(slices.Clone(k), func(keyword *value) bool { return keyword.isMoot })
}

// size is the work of reading the keywords once.
func (k keywords) size() int {
	size := 1
	for _, keyword := range k {
		size += 1 + len(keyword.children)
		for _, child := range keyword.children {
			size += (len(child.name) + len(child.text)) / 64
		}
	}
	return size
}

func (k keywords) key() string {
	var key []byte
	for _, keyword := range slices.SortedFunc(slices.Values(k), func(a, b *value) int { return cmp.Compare(a.id, b.id) }) {
		key = binary.AppendVarint(key, keyword.id)
	}
	return string(key)
}

func (k keywords) all(names ...string) (found keywords) {
	for _, keyword := range k {
		if slices.Contains(names, keyword.name) {
			found = append(found, keyword)
		}
	}
	return found
}

// allowedTypes are those that the keyword type permits.
func (k keywords) allowedTypes() types {
	allowed := allTypes
	for _, keyword := range k.all("type") {
		allowed &= keyword.types
	}
	return allowed
}

// intendedTypes takes a schema that has no type, but has properties, to mean an object.
func (k keywords) intendedTypes() types {
	var implied types
	for _, keyword := range k {
		switch {
		case keyword.isDerived:
		case keyword.name == "type" || keyword.name == "enum" || keyword.name == "const":
			implied = allTypes
		default:
			implied |= definitions[keyword.name].concerns
		}
	}
	return cmp.Or(implied, allTypes) & k.allowedTypes()
}

// bounds reads a pair such as minItems and maxItems.
func (k keywords) bounds(least, most string) count {
	bounds := uncounted
	for _, keyword := range k.all(least, most) {
		if keyword.name == least {
			bounds.need = max(bounds.need, keyword.count())
		} else {
			bounds.room = min(bounds.room, keyword.count())
		}
	}
	return bounds
}

// required includes a discriminator's tag, which Pydantic needs even where it has a default.
func (k keywords) required() (names []string) {
	for _, keyword := range k.all("required") {
		names = append(names, keyword.strings()...)
	}
	return append(names, k.tags()...)
}

func (k keywords) tags() (names []string) {
	for _, keyword := range k.all("discriminator") {
		if tag := keyword.members["propertyName"]; tag != nil && tag.kind == texts {
			names = append(names, tag.text)
		}
	}
	return names
}
