package star

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"go.starlark.net/starlark"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

// Arguments cross to a worker in a form of their own, since JSON has no NaN.
// Each value is a tag and a number: its bits, its length or its count of items.
const (
	tagNone byte = iota
	tagBool
	tagInt
	tagUint
	tagFloat
	tagString
	tagList
	tagDict
)

func encodeArguments(arguments []any) ([]byte, error) { return appendArgument(nil, arguments) }

func appendArgument(dst []byte, value any) (_ []byte, err error) {
	head := func(tag byte, number uint64) []byte { return binary.AppendUvarint(append(dst, tag), number) }
	switch v := value.(type) {
	case nil:
		return head(tagNone, 0), nil
	case bool:
		if v {
			return head(tagBool, 1), nil
		}
		return head(tagBool, 0), nil
	case int64:
		return head(tagInt, uint64(v)), nil
	case uint64:
		return head(tagUint, v), nil
	case float64:
		return head(tagFloat, math.Float64bits(v)), nil
	case string:
		return append(head(tagString, uint64(len(v))), v...), nil
	case []any:
		return appendItems(head(tagList, uint64(len(v))), v)
	case map[string]any:
		var items []any
		for _, key := range slices.Sorted(maps.Keys(v)) {
			items = append(items, key, v[key])
		}
		return appendItems(head(tagDict, uint64(len(v))), items)
	case v2.Parameters:
		return appendArgument(dst, map[string]any(v))
	case json.RawMessage:
		if value, err = v2.ParseJSON(v); err != nil {
			return nil, err
		}
		return appendArgument(dst, value)
	default:
		return appendArgument(dst, json.RawMessage(script.AppendJSON(nil, v)))
	}
}

func appendItems(dst []byte, items []any) (_ []byte, err error) {
	for _, item := range items {
		if dst, err = appendArgument(dst, item); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// argumentReader is the rest of what encodeArguments wrote, which it trusts.
type argumentReader []byte

func decodeArguments(payload []byte) starlark.Tuple {
	reader := argumentReader(payload)
	return slices.Collect(reader.value().(*starlark.List).Elements())
}

func (r *argumentReader) value() starlark.Value {
	tag := (*r)[0]
	number, size := binary.Uvarint((*r)[1:])
	*r = (*r)[1+size:]
	switch tag {
	case tagBool:
		return starlark.Bool(number == 1)
	case tagInt:
		return starlark.MakeInt64(int64(number))
	case tagUint:
		return starlark.MakeUint64(number)
	case tagFloat:
		return starlark.Float(math.Float64frombits(number))
	case tagString:
		text := starlark.String((*r)[:number])
		*r = (*r)[number:]
		return text
	case tagList:
		items := make([]starlark.Value, number)
		for i := range items {
			items[i] = r.value()
		}
		return starlark.NewList(items)
	case tagDict:
		dict := starlark.NewDict(int(number))
		for range number {
			_ = dict.SetKey(r.value(), r.value()) // Any string is a key.
		}
		return dict
	default:
		return starlark.None
	}
}
