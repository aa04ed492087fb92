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

// TreeOf gives an order to the keys of a value's maps, which have lost theirs,
// and leaves a tree as it is. An object's members come in the order of usual, and
// then by name. Those of a schema's properties follow its required list, which
// Pydantic and most people write in the order that they declare them.
func TreeOf(value any, usual []string) (any, error) { return ordered(value, usual, usual) }

func ordered(value any, first, usual []string) (_ any, err error) {
	switch v := value.(type) {
	case nil, bool, jsontree.Array, jsontree.Object:
		return v, nil
	case string:
		return strings.ToValidUTF8(v, "\uFFFD"), nil
	case []any:
		items := make(jsontree.Array, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			items[i], err = ordered(v[i], usual, usual)
		}
		return items, err
	}
	members, isObject := AsObject(value)
	if !isObject { // A number, or a Go caller's own type.
		text, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		return jsontree.Parser{}.Tree(text)
	}
	tree, left := make(jsontree.Object, 0, len(members)), maps.Clone(members)
	for _, name := range slices.Concat(first, slices.Sorted(maps.Keys(members))) {
		member, isLeft := left[name]
		if !isLeft {
			continue
		}
		delete(left, name)
		order := usual
		if name == "properties" {
			order, _ = DecodeList(members["required"], DecodeString)
		}
		if member, err = ordered(member, order, usual); err != nil {
			return nil, err
		}
		tree = tree.With(name, member)
	}
	return tree, nil
}

// decodeTree also takes JSON text, which keeps its own order. An empty text is null.
func decodeTree(raw any, parser jsontree.Parser, usual []string) (any, error) {
	text, isText := raw.(string)
	if !isText {
		return TreeOf(raw, usual)
	} else if trimJSON(text) == "" {
		return nil, nil
	}
	return parser.Tree([]byte(text))
}
