package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Value is a piece of a reply in JSON's terms. Unlike decoding into a struct,
// it keeps case, null, absence and every digit apart. The zero Value is absent.
type Value struct {
	Any     any
	Present bool
}

// ParseJSON reads exactly one JSON value.
func ParseJSON(data []byte) (Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	value := Value{Present: true}
	if err := decoder.Decode(&value.Any); err != nil {
		return Value{}, fmt.Errorf("not valid JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("not valid JSON: more data follows the value")
	}
	return value, nil
}

// Get follows a path of object members.
func (v Value) Get(path ...string) Value {
	for _, key := range path {
		member, ok := v.Object()[key]
		v = Value{member, ok}
	}
	return v
}

// Kind is string, number, boolean, array, object, null or absent.
func (v Value) Kind() string {
	switch v.Any.(type) {
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	if v.Present {
		return "null"
	}
	return "absent"
}

// Object is nil unless v is an object.
func (v Value) Object() map[string]any {
	object, _ := v.Any.(map[string]any)
	return object
}

// List is empty unless v is an array.
func (v Value) List() []Value {
	items, _ := v.Any.([]any)
	list := make([]Value, len(items))
	for i, item := range items {
		list[i] = Value{item, true}
	}
	return list
}

// Text is empty unless v is a string.
func (v Value) Text() string {
	text, _ := v.Any.(string)
	return text
}

// Texts is Text for each item of an array.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.List() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Int reads an integer.
func (v Value) Int() (int64, bool) {
	number, _ := v.Any.(json.Number)
	n, err := number.Int64()
	return n, err == nil
}

// Ints reads an array of integers.
func (v Value) Ints() ([]int64, bool) {
	ints := []int64{}
	for _, item := range v.List() {
		n, ok := item.Int()
		if !ok {
			return nil, false
		}
		ints = append(ints, n)
	}
	return ints, v.Kind() == "array"
}

// messageValue gives a message the shape of its REST twin. Maps are left out.
func messageValue(message protoreflect.Message) map[string]any {
	object := map[string]any{}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch {
		case field.IsMap(), field.HasPresence() && !message.Has(field):
		case field.IsList():
			list := message.Get(field).List()
			items := make([]any, list.Len())
			for j := range items {
				items[j] = fieldValue(field, list.Get(j))
			}
			object[string(field.Name())] = items
		default:
			object[string(field.Name())] = fieldValue(field, message.Get(field))
		}
	}
	return object
}

func fieldValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return messageValue(value.Message())
	case protoreflect.StringKind, protoreflect.BoolKind:
		return value.Interface()
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name())
		}
	}
	return json.Number(value.String())
}
