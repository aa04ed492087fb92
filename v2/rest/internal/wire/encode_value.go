package wire

import (
	"bytes"
	"encoding/json"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// AppendValue adds value's JSON to dst. Unlike encoding/json it keeps 1.0 a
// float, and has a spelling for NaN and the infinities.
func AppendValue(dst []byte, value any) ([]byte, error) {
	e := encoder{text: dst}
	e.value(value)
	return e.text, e.err
}

func (e *encoder) value(value any) { e.text = jsontree.Append(e.text, value, e.appendOther) }

func (e *encoder) appendOther(dst []byte, value any) []byte {
	switch v := value.(type) {
	case float32:
		return appendFloat(dst, float64(v), 32)
	case float64:
		return appendFloat(dst, v, 64)
	case v2.Parameters:
		return jsontree.Append(dst, map[string]any(v), e.appendOther)
	}
	text, err := json.Marshal(value)
	e.fail(err)
	// Of Unicode's line breaks, encoding/json leaves this one bare.
	return append(dst, bytes.ReplaceAll(text, []byte("\u0085"), []byte(`\u0085`))...)
}

func (e *encoder) raw(text string) { e.text = append(e.text, text...) }

func (e *encoder) string(text string) { e.text = jsontree.AppendString(e.text, text) }

func (e *encoder) array(length int, item func(i int)) {
	e.raw("[")
	for i := range length {
		e.text = jsontree.AppendComma(e.text, i)
		item(i)
	}
	e.raw("]")
}
