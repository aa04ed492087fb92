package params

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// MaxEmbeddedValues bounds JSON that a string parameter holds.
const MaxEmbeddedValues = 4096

// ParseEmbeddedJSON reads JSON that arrived inside a string, where the
// transport's limits could not see it.
func ParseEmbeddedJSON(text string, maxValues int) (any, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the JSON is not valid UTF-8")
	}
	return jsontree.Parser{MaxValues: maxValues}.Plain([]byte(text))
}

// AsObject takes either type that an object may have.
func AsObject(raw any) (map[string]any, bool) {
	if parameters, ok := raw.(v2.Parameters); ok {
		return parameters, true
	}
	members, ok := raw.(object)
	return members, ok
}

// trimJSON drops the space and the byte order mark of JSON that was read from a file.
func trimJSON(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

// appendJSON stands in for the order of keys, which a map has lost. An object's
// members come in the order of first, and then by name. Those of a schema's
// properties follow its required list, which Pydantic and most people write in
// the order that they declare them.
func appendJSON(out []byte, value any, first, usual []string) (_ []byte, err error) {
	if items, isList := value.([]any); isList {
		out = append(out, '[')
		for i, item := range items {
			if i > 0 {
				out = append(out, ',')
			}
			if out, err = appendJSON(out, item, usual, usual); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	members, isObject := AsObject(value)
	if !isObject {
		text, err := json.Marshal(value)
		return append(out, text...), err
	}
	out = append(out, '{')
	left := maps.Clone(members)
	for _, name := range slices.Concat(first, slices.Sorted(maps.Keys(members))) {
		member, isLeft := left[name]
		if !isLeft {
			continue
		}
		if len(left) < len(members) {
			out = append(out, ',')
		}
		delete(left, name)
		order := usual
		if name == "properties" {
			order, _ = DecodeList(members["required"], DecodeString)
		}
		key, _ := json.Marshal(name) // Every string encodes.
		if out, err = appendJSON(append(append(out, key...), ':'), member, order, usual); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}
