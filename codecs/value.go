package codecs

import (
	"encoding/json"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// ValueTexts is a handler's value as so many texts, for a reply that has room for nothing else.
//
// A list with an item for each gives their texts, and any other value is the
// text of them all. A string is a text as it is, and so is an object's member
// named key; all else is written as JSON.
func ValueTexts(value json.RawMessage, count int, key string) []string {
	items := splitValue(value, count)
	if items == nil {
		return slices.Repeat([]string{textOf(value, key)}, count)
	}
	texts := make([]string, count)
	for i, item := range items {
		texts[i] = textOf(item, key)
	}
	return texts
}

// splitValue also takes a list for each input, as a pipeline nests several
// sequences. It returns nil unless there are count items.
func splitValue(value json.RawMessage, count int) []json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && len(items) == count {
		return items
	}
	var groups [][]json.RawMessage
	if json.Unmarshal(value, &groups) == nil && len(slices.Concat(groups...)) == count {
		return slices.Concat(groups...)
	}
	return nil
}

func textOf(item json.RawMessage, key string) string {
	parsed, _ := v2.ParseJSON(item)
	if object, ok := parsed.(map[string]any); ok {
		parsed = object[key]
	}
	if text, ok := parsed.(string); ok {
		return text
	}
	return string(item)
}
