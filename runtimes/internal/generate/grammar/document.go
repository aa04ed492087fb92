package grammar

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net/url"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

const maxSchemaDepth = 128

// types is a set of JSON Schema's types. Its "number" is integers and fractions.
type types uint8

const (
	nulls types = 1 << iota
	booleans
	integers
	fractions
	texts
	arrays
	objects

	numbers  = integers | fractions
	allTypes = nulls | booleans | numbers | texts | arrays | objects
)

// value is a place in a schema's tree. It knows its path, and its members by name.
type value struct {
	kind types
	// text is a string's content, or how any other scalar is written.
	text     string
	parsed   *big.Rat
	children []*value
	members  map[string]*value

	id     int64
	parent *value
	// name is its key or index in its parent.
	name string
	// base is the URI that references start from. If it is nil, the parent's counts.
	base *url.URL

	// isDerived says that the compiler wrote it. It may then only stand for target.
	isDerived bool
	target    *value
	// isMoot marks a keyword that the schema's draft ignores. What is generated
	// obeys it, since its author meant that, but no value fails by it.
	isMoot bool

	// What has been read of a type, a $ref, an enum or a const, and one of their values.
	types      types
	referent   *value
	identities map[string]bool
	identity   string
	// scope is the other keywords that an unevaluatedProperties or unevaluatedItems sees.
	scope keywords
}

func (v *value) actual() *value {
	for v.target != nil {
		v = v.target
	}
	return v
}

func (v *value) isFalse() bool { return v.actual().kind == booleans && v.actual().text == "false" }

// place puts a tree at v, and numbers its values in order.
func (v *value) place(tree any, depth int, count *int64) *value {
	if depth > maxSchemaDepth {
		refuse("the schema's nesting exceeds the limit of %d levels", maxSchemaDepth)
	}
	*count++
	v.id = *count
	add := func(name string, tree any) *value {
		child := &value{parent: v, name: name, isDerived: v.isDerived}
		v.children = append(v.children, child)
		return child.place(tree, depth+1, count)
	}
	switch tree := tree.(type) {
	case *value:
		v.target = tree
	case types:
		v.types = tree
	case nil:
		v.kind, v.text = nulls, "null"
	case bool:
		v.kind, v.text = booleans, strconv.FormatBool(tree)
	case json.Number:
		v.kind, v.text = numbers, string(tree)
	case string:
		v.kind, v.text = texts, tree
	case jsontree.Array:
		v.kind = arrays
		for i, item := range tree {
			add(strconv.Itoa(i), item)
		}
	case jsontree.Object:
		v.kind, v.members = objects, map[string]*value{}
		for _, member := range tree {
			if earlier := v.members[member.Key]; earlier != nil {
				earlier.refuse("appears twice")
			}
			v.members[member.Key] = add(member.Key, member.Value)
		}
	}
	return v
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (v *value) path() string {
	if v.parent == nil {
		return "#"
	} else if v.isDerived {
		return v.parent.path()
	}
	name := excerpt(pointerEscaper.Replace(v.name))
	return v.parent.path() + "/" + name[1:len(name)-1]
}

// excerpt quotes a user's text for a message.
func excerpt(text string) string {
	const maxRunes = 60
	if runes := []rune(text); len(runes) > maxRunes {
		text = string(runes[:maxRunes]) + "..."
	}
	return strconv.Quote(text)
}

func (v *value) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %w", v.path(), fmt.Errorf(format, args...)), true})
}

func (v *value) must(kind types, noun string) *value {
	if v.kind&kind == 0 {
		v.refuse("must be %s", noun)
	}
	return v
}

func (v *value) string() string { return v.must(texts, "a string").text }

func (v *value) strings() []string {
	all := make([]string, len(v.children))
	for i, child := range v.children {
		all[i] = child.string()
	}
	return all
}

func stringsAmong(values []*value) (words []string) {
	for _, v := range values {
		if v.kind == texts {
			words = append(words, v.text)
		}
	}
	return words
}

// count reads a keyword such as minItems.
func (v *value) count() int32 {
	n := v.number()
	if !n.IsInt() || n.Sign() < 0 {
		v.refuse("must be an integer of 0 or more")
	} else if !n.Num().IsInt64() {
		return unbounded
	}
	return int32(min(n.Num().Int64(), unbounded))
}

var typeNames = map[string]types{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers, "string": texts, "array": arrays, "object": objects,
}

// namedTypes reads the keyword type.
func (v *value) namedTypes() (named types) {
	names := []*value{v}
	if v.kind == arrays {
		names = v.children
	}
	for _, name := range names {
		if typeNames[name.string()] == 0 {
			name.refuse("%s is not a type", excerpt(name.text))
		}
		named |= typeNames[name.text]
	}
	return named
}
