// Package jsontree holds JSON as it was written: with the order of its keys, in
// which a chat template prints a tool and a model fills in a schema, and with
// the digits of its numbers.
//
// A tree is nil, a bool, a string, a [json.Number], an [Array] or an [Object].
// Trees share their parts, so none is changed once it is built.
package jsontree

import (
	"encoding/json"
	"strconv"
)

// Array is a list of trees.
type Array []any

// Object has its members in order. An empty one is not nil.
type Object []Member

// Member is a key and its tree.
type Member struct {
	Key   string
	Value any
}

// With adds a member to an object that is being built.
func (o Object) With(key string, value any) Object { return append(o, Member{key, value}) }

// Get searches for a key's value, which is nil if there is none.
func (o Object) Get(key string) any {
	for _, member := range o {
		if member.Key == key {
			return member.Value
		}
	}
	return nil
}

// Map has the members by key. Their values are still trees.
func (o Object) Map() map[string]any {
	members := make(map[string]any, len(o))
	for _, member := range o {
		members[member.Key] = member.Value
	}
	return members
}

// Size is what limits on a tree go by.
type Size struct {
	Values int
	// Bytes is the length of its JSON, without spaces or escapes.
	Bytes int
	// TextBytes is the length of its strings, without the keys.
	TextBytes int
}

// SizeOf measures a tree.
func SizeOf(tree any) (size Size) {
	size.add(tree)
	return size
}

func (s *Size) add(tree any) {
	s.Values++
	switch v := tree.(type) {
	case string:
		s.Bytes, s.TextBytes = s.Bytes+len(v)+len(`""`), s.TextBytes+len(v)
	case json.Number:
		s.Bytes += len(v)
	case Array:
		s.Bytes += len("[]") + max(len(v)-1, 0)
		for _, item := range v {
			s.add(item)
		}
	case Object:
		s.Bytes += len("{}") + max(len(v)-1, 0)
		for _, member := range v {
			s.Bytes += len(member.Key) + len(`"":`)
			s.add(member.Value)
		}
	case bool:
		s.Bytes += len(strconv.FormatBool(v))
	default:
		s.Bytes += len("null")
	}
}
