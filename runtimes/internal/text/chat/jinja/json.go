package jinja

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// ValueOf copies a tree into what Python's json.loads gives: an object is a
// [*Dict], in which a repeated key has its last value, and 1 and 1.0 stay apart.
func ValueOf(tree any) any {
	switch v := tree.(type) {
	case jsontree.Array:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = ValueOf(item)
		}
		return items
	case jsontree.Object:
		d := &Dict{}
		for _, member := range v {
			d.Set(member.Key, ValueOf(member.Value))
		}
		return d
	case json.Number:
		if !strings.ContainsAny(string(v), ".eE") {
			return parseInteger(string(v))
		}
		f, _ := v.Float64() // Too large is infinite, as in Python.
		return f
	}
	return tree
}

// jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*renderer
	ascii, sorts, indents bool
	indent, comma, colon  string
}

// toJSON takes its arguments in the order that transformers' filter does.
func toJSON(r *renderer, value any, a arguments) any {
	w := jsonWriter{
		renderer: r, comma: ", ", colon: ": ",
		ascii: truth(a.get(0, "ensure_ascii", false)), sorts: truth(a.get(3, "sort_keys", false)),
	}
	if indent := a.get(1, "indent", nil); indent != nil {
		w.indents, w.comma, w.indent = true, ",", r.indentation(indent)
	}
	if separators := a.get(2, "separators", nil); separators != nil {
		w.comma, w.colon = needString(r.item(separators, 0)), needString(r.item(separators, 1))
	}
	return r.capture(func() { w.value(value, 0) })
}

// indentation is a string, or so many spaces.
func (r *renderer) indentation(width any) string {
	if text, ok := width.(string); ok {
		return text
	}
	return r.repeat(" ", needInt(width))
}

var nonFinite = strings.NewReplacer("nan", "NaN", "inf", "Infinity")

func (w jsonWriter) value(value any, level int) {
	w.enter()
	defer w.leave()
	switch v := defined(value).(type) {
	case nil:
		w.write("null")
	case bool:
		w.write(strconv.FormatBool(v))
	case int, float64, longInteger:
		w.write(nonFinite.Replace(w.text(v)))
	case string:
		w.write(`"`)
		w.writeEscaped(v, w.escape)
		w.write(`"`)
	case []any, tuple:
		w.each("[", w.items(v), level, func(item any) { w.value(item, level+1) }, "]")
	case *Dict:
		keys := v.keys
		if w.sorts {
			keys = w.sorted(keys, func(key any) any { return key }, false)
		}
		w.each("{", keys, level, func(key any) {
			name := key
			if !is[string](key) {
				name = w.capture(func() { w.value(key, 0) })
			}
			w.value(name, 0)
			w.write(w.colon)
			w.value(v.values[key], level+1)
		}, "}")
	default:
		fail("%s cannot be written as JSON", typeName(value))
	}
}

func (w jsonWriter) each(opener string, items []any, level int, write func(any), closer string) {
	w.write(opener)
	for i, item := range items {
		if i > 0 {
			w.write(w.comma)
		}
		w.newLine(level + 1)
		write(item)
	}
	if len(items) > 0 {
		w.newLine(level)
	}
	w.write(closer)
}

func (w jsonWriter) newLine(level int) {
	if w.indents {
		w.write("\n", w.repeat(w.indent, level))
	}
}

func (w jsonWriter) escape(c rune) string {
	switch i := strings.IndexRune("\"\\\b\f\n\r\t", c); {
	case i >= 0:
		return `\` + `"\bfnrt`[i:i+1]
	case c >= ' ' && (c <= '~' || !w.ascii):
		return ""
	case c > 0xffff:
		high, low := utf16.EncodeRune(c)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, c)
}
