package tensors

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf16"

	v2 "github.com/ortserve/ortserve/v2"
)

// jsonList is the pipeline's output as MLServer's runtime writes it, with one element for each item.
func jsonList[T any](items []T) (v2.Tensor, error) {
	elements := make([][]byte, len(items))
	for i, item := range items {
		var err error
		if elements[i], err = pythonJSON(item); err != nil {
			return v2.Tensor{}, err
		}
	}
	return v2.NewBytesTensor("", []int64{int64(len(items)), 1}, elements), nil
}

// pythonJSON spaces and escapes as Python's json.dumps does.
func pythonJSON(value any) ([]byte, error) {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	out := make([]byte, 0, compact.Len()+compact.Len()/8)
	inString, escaped := false, false
	for _, r := range string(bytes.TrimSpace(compact.Bytes())) {
		if r > '~' {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			continue
		}
		out = append(out, byte(r))
		switch {
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case r == '"':
			inString = !inString
		case !inString && (r == ',' || r == ':'):
			out = append(out, ' ')
		}
	}
	return out, nil
}
