package grammar

import (
	"encoding/json"
	"math/big"
	"net/url"
	"strconv"
	"strings"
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

// value is a part of a schema. Unlike a map, it knows its order and its path.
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

func parseDocument(text string) *value {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		refuse("the schema is not JSON: %w", err)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	root := &value{}
	root.read(decoder, 0)
	return root
}

// read takes JSON that is known to be valid.
func (v *value) read(decoder *json.Decoder, depth int) {
	if depth > maxSchemaDepth {
		refuse("the schema's nesting exceeds the limit of %d levels", maxSchemaDepth)
	}
	token, _ := decoder.Token()
	v.id = decoder.InputOffset()
	switch token := token.(type) {
	case nil:
		v.kind, v.text = nulls, "null"
	case bool:
		v.kind, v.text = booleans, strconv.FormatBool(token)
	case json.Number:
		v.kind, v.text = numbers, string(token)
	case string:
		v.kind, v.text = texts, token
	case json.Delim:
		if v.kind = arrays; token == '{' {
			v.kind, v.members = objects, map[string]*value{}
		}
		for decoder.More() {
			child := &value{parent: v, name: strconv.Itoa(len(v.children))}
			if v.kind == objects {
				key, _ := decoder.Token()
				if child.name = key.(string); v.members[child.name] != nil {
					child.refuse("appears twice")
				}
				v.members[child.name] = child
			}
			v.children = append(v.children, child)
			child.read(decoder, depth+1)
		}
		_, _ = decoder.Token()
	}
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
