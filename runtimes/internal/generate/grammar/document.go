package grammar

import (
	"encoding/json"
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
}

// place puts a tree at v, and numbers its values in order.
func (v *value) place(tree any, depth int, count *int64) *value {
	if depth > maxSchemaDepth {
		refuse("the schema's nesting exceeds the limit of %d levels", maxSchemaDepth)
	}
	*count++
	v.id = *count
	add := func(name string, tree any) *value {
		child := &value{parent: v, name: name}
		v.children = append(v.children, child)
		return child.place(tree, depth+1, count)
	}
	switch tree := tree.(type) {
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

var (
	pointerEscaper   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescaper = strings.NewReplacer("~0", "~", "~1", "/")
)

func (v *value) path() string {
	if v.parent == nil {
		return "#"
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
	refuse("%s: "+format, append([]any{v.path()}, args...)...)
}

func (v *value) must(kind types, noun string) *value {
	if v.kind&kind == 0 {
		v.refuse("must be %s", noun)
	}
	return v
}

// list and string are empty for a keyword that is absent.
func (v *value) list() []*value {
	if v == nil {
		return nil
	}
	return v.must(arrays, "an array").children
}

func (v *value) string() string {
	if v == nil {
		return ""
	}
	return v.must(texts, "a string").text
}

// resolve follows a $ref within the document v.
func (v *value) resolve(ref *value) *value {
	pointer, err := url.PathUnescape(ref.string())
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		ref.refuse("%s is not supported; only a path within the schema is, such as #/$defs/Name", excerpt(ref.text))
	}
	for _, step := range steps[1:] {
		if index, err := strconv.Atoi(step); err == nil && v.kind == arrays && index >= 0 && index < len(v.children) {
			v = v.children[index]
		} else if v = v.members[pointerUnescaper.Replace(step)]; v == nil {
			ref.refuse("the schema has nothing at %s", excerpt(ref.text))
		}
	}
	return v
}
