package parse

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// types is a set of JSON's types.
type types uint8

const (
	nulls types = 1 << iota
	booleans
	numbers
	arrays
	objects
	texts
	anyType = texts<<1 - 1
)

var (
	typesByName = map[string]types{"null": nulls, "boolean": booleans, "integer": numbers, "number": numbers, "array": arrays, "object": objects, "string": texts}
	typesOfWord = map[string]types{"null": nulls, "None": nulls, "true": booleans, "True": booleans, "false": booleans, "False": booleans}
)

// mayStartWith reports whether a value that is not a string may.
func (t types) mayStartWith(text string) bool {
	for word, kind := range typesOfWord {
		if t&kind != 0 && strings.HasPrefix(word, text) {
			return true
		}
	}
	return text == "" || t&numbers != 0 && strings.ContainsAny(text[:1], "-0123456789") || t&arrays != 0 && text[0] == '[' || t&objects != 0 && text[0] == '{'
}

// mostSchemas bounds the search for a member's types, which references could lead in circles.
const mostSchemas = 1000

// typeFinder errs on the side of more types.
type typeFinder struct {
	root    jsontree.Object
	visited int
}

func typesOfMember(schema jsontree.Object, name string) types {
	f := typeFinder{root: schema}
	return f.combine(schema, func(object jsontree.Object) types {
		properties, _ := object.Get("properties").(jsontree.Object)
		if member := properties.Get(name); member != nil {
			return f.combine(member, ownTypes)
		}
		var others types
		patterns, _ := object.Get("patternProperties").(jsontree.Object)
		for _, pattern := range patterns {
			others |= f.combine(pattern.Value, ownTypes)
		}
		if additional := object.Get("additionalProperties"); additional != nil || patterns == nil {
			others |= f.combine(additional, ownTypes)
		}
		return others
	})
}

// combine asks own of a schema, and of those that it is made of.
func (f *typeFinder) combine(tree any, own func(jsontree.Object) types) types {
	schema, isObject := tree.(jsontree.Object)
	if f.visited++; tree == false {
		return 0
	} else if !isObject || f.visited > mostSchemas {
		return anyType
	}
	allowed := own(schema)
	for _, keyword := range schema {
		branches, _ := keyword.Value.(jsontree.Array)
		switch keyword.Key {
		case "$ref":
			allowed &= f.combine(f.resolve(keyword.Value), own)
		case "allOf":
			for _, branch := range branches {
				allowed &= f.combine(branch, own)
			}
		case "anyOf", "oneOf":
			var either types
			for _, branch := range branches {
				either |= f.combine(branch, own)
			}
			allowed &= either
		}
	}
	return allowed
}

func (f *typeFinder) resolve(ref any) (tree any) {
	address, _ := ref.(string)
	pointer, isLocal := strings.CutPrefix(address, "#")
	if pointer, err := url.PathUnescape(pointer); err == nil && isLocal && (pointer == "" || pointer[0] == '/') {
		tree = f.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			object, _ := tree.(jsontree.Object)
			list, _ := tree.(jsontree.Array)
			tree = object.Get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
				tree = list[i]
			}
		}
	}
	return tree
}

func ownTypes(schema jsontree.Object) types {
	allowed := anyType
	for _, keyword := range schema {
		values, isList := keyword.Value.(jsontree.Array)
		if !isList || keyword.Key == "const" {
			values = jsontree.Array{keyword.Value}
		}
		var listed types
		for _, value := range values {
			switch name, _ := value.(string); keyword.Key {
			case "type":
				listed |= typesByName[name]
			case "enum", "const":
				listed |= typeOf(value)
			}
		}
		if listed != 0 {
			allowed &= listed
		}
	}
	if schema.Get("nullable") == true {
		allowed |= nulls
	}
	return allowed
}

func typeOf(value any) types {
	switch value.(type) {
	case nil:
		return nulls
	case bool:
		return booleans
	case string:
		return texts
	case jsontree.Array:
		return arrays
	case jsontree.Object:
		return objects
	default:
		return numbers
	}
}
