package params

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
)

// MaxEmbeddedValues bounds JSON that a string parameter holds.
const MaxEmbeddedValues = 4096

// ParseEmbeddedJSON reads JSON that arrived inside a string, where the
// transport's limits could not see it. A value takes far more memory than its
// text, so values are counted first.
func ParseEmbeddedJSON(text string, maxValues int) (any, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the JSON is not valid UTF-8")
	}
	if commas, containers := countStructure(text); commas >= maxValues || containers > maxValues {
		return nil, fmt.Errorf("the JSON holds more than %d values", maxValues)
	}
	return v2.ParseJSON([]byte(text))
}

// countStructure looks outside strings. Containers may nest without a comma.
func countStructure(text string) (commas, containers int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == ',':
			commas++
		case c == '[' || c == '{':
			containers++
		}
	}
	return commas, containers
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
