package star

import (
	"fmt"
	"math"

	"go.starlark.net/starlark"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// maxDepth also ends the walk of a value that holds itself.
const maxDepth = 200

// encoder writes JSON. Unlike the library's, it keeps a dict's order, as Python
// does, and stops at a size.
type encoder struct{ maxBytes int }

func (e encoder) append(dst []byte, value starlark.Value, depth int) (_ []byte, err error) {
	text, isText := value.(starlark.String)
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("nests more than %d deep, or holds itself", maxDepth)
	case len(dst)+len(text) > e.maxBytes:
		return nil, fmt.Errorf("is larger than %d bytes (--max-handler-bytes)", e.maxBytes)
	case isText:
		return jsontree.AppendString(dst, string(text)), nil
	}
	switch v := value.(type) {
	case starlark.NoneType:
		return append(dst, "null"...), nil
	case starlark.Bool:
		return script.AppendJSON(dst, bool(v)), nil
	case starlark.Int:
		return append(dst, v.String()...), nil
	case starlark.Float:
		return appendFloat(dst, float64(v)), nil
	case *starlark.Dict:
		return e.appendDict(dst, v, depth)
	case *starlark.List, starlark.Tuple:
		list := v.(starlark.Indexable)
		dst = append(dst, '[')
		for i := range list.Len() {
			if dst, err = e.append(jsontree.AppendComma(dst, i), list.Index(i), depth+1); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	default:
		return nil, fmt.Errorf("holds a %s, which JSON cannot carry", value.Type())
	}
}

func (e encoder) appendDict(dst []byte, dict *starlark.Dict, depth int) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, item := range dict.Items() {
		dst = jsontree.AppendComma(dst, i)
		switch key := item[0].(type) {
		case starlark.String:
			dst = jsontree.AppendString(dst, string(key))
		case starlark.Int: // As in logit_bias.
			dst = jsontree.AppendString(dst, key.String())
		default:
			return nil, fmt.Errorf("holds a dict with a %s for a key, which JSON cannot carry", key.Type())
		}
		if dst, err = e.append(append(dst, ':'), item[1], depth+1); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendFloat(dst []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "null"...)
	case math.IsInf(f, 0):
		return append(script.AppendFloat(append(dst, '"'), f), '"')
	default:
		return script.AppendFloat(dst, f)
	}
}
