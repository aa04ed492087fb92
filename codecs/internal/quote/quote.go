// Package quote writes what a caller sent into a message.
package quote

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// Value writes a caller's value for a message: short, and on one line.
func Value(value any) string {
	const maxRunes, maxItems = 60, 8
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(clip(v, maxRunes))
	case map[string]any, jsontree.Object:
		return "an object"
	case jsontree.Array:
		return Value([]any(v))
	case []any:
		var items []string
		for _, item := range v[:min(len(v), maxItems)] {
			switch item.(type) {
			case []any, jsontree.Array:
				items = append(items, "[...]")
			default:
				items = append(items, Value(item))
			}
		}
		if len(v) > maxItems {
			items = append(items, "...")
		}
		return "[" + strings.Join(items, ", ") + "]"
	default:
		return clip(fmt.Sprint(v), maxRunes)
	}
}

func clip(text string, maxRunes int) string {
	for offset := range text {
		if maxRunes == 0 {
			return text[:offset] + "..."
		}
		maxRunes--
	}
	return text
}

// Name is a caller's key, short enough to list and valid as UTF-8.
func Name(name string) string {
	const maxRunes = 64
	return strings.ToValidUTF8(clip(name, maxRunes), "\uFFFD")
}

// MaxNames is the most keys that a reply lists, so that it does not grow with a request's junk.
const MaxNames = 32
