package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// text is Python's str.
func (r *renderer) text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case undefined:
		return ""
	}
	return r.capture(func() { r.writeRepr(value) })
}

// writeRepr writes Python's repr.
func (r *renderer) writeRepr(value any) {
	r.enter()
	defer r.leave()
	switch v := value.(type) {
	case nil:
		r.write("None")
	case undefined:
		r.write("Undefined")
	case bool:
		r.write(capitalize(strconv.FormatBool(v)))
	case int, longInteger:
		r.write(fmt.Sprint(v))
	case float64:
		r.write(formatFloat(v))
	case string:
		r.writeQuoted(v)
	case []any:
		r.writeEach("[", v, r.writeRepr, "]")
	case tuple:
		closer := ")"
		if len(v) == 1 {
			closer = ",)"
		}
		r.writeEach("(", v, r.writeRepr, closer)
	case *Dict:
		r.writeEach("{", v.keys, func(key any) {
			r.writeRepr(key)
			r.write(": ")
			r.writeRepr(v.values[key])
		}, "}")
	default: // Python would print an address.
		r.write("<", typeName(value), ">")
	}
}

func (r *renderer) writeEach(opener string, items []any, write func(any), closer string) {
	r.write(opener)
	for i, item := range items {
		if i > 0 {
			r.write(", ")
		}
		write(item)
	}
	r.write(closer)
}

func (r *renderer) writeQuoted(text string) {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	r.write(string(quote))
	r.writeEscaped(text, func(c rune) string {
		switch i := strings.IndexRune("\n\r\t", c); {
		case c == quote || c == '\\':
			return `\` + string(c)
		case i >= 0:
			return `\` + "nrt"[i:i+1]
		case unicode.IsPrint(c):
			return ""
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		case c <= 0xffff:
			return fmt.Sprintf(`\u%04x`, c)
		}
		return fmt.Sprintf(`\U%08x`, c)
	})
	r.write(string(quote))
}

// writeEscaped keeps the characters for which escape gives nothing.
func (r *renderer) writeEscaped(text string, escape func(rune) string) {
	r.step(len(text) / 8)
	written := 0
	for i, c := range text {
		if escaped := escape(c); escaped != "" {
			r.write(text[written:i], escaped)
			written = min(i+len(string(c)), len(text))
		}
	}
	r.write(text[written:])
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(f)), "+")
	case size >= 1e16 || size < 1e-4 && size > 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

var (
	percentField = regexp.MustCompile(`%(?:\((\w+)\))?([-+0 ]?\d{0,3}(?:\.\d{1,2})?)(.?)`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{([^{}]*)\}`)
)

// substitute writes a format, and lets field write each match of the pattern.
func (r *renderer) substitute(format string, pattern *regexp.Regexp, field func(groups []string)) string {
	r.step(len(format))
	return r.capture(func() {
		for {
			found := pattern.FindStringIndex(format)
			if found == nil {
				r.write(format)
				return
			}
			r.write(format[:found[0]])
			field(pattern.FindStringSubmatch(format[found[0]:found[1]]))
			format = format[found[1]:]
		}
	})
}

// interpolate is Python's format % values.
func (r *renderer) interpolate(format string, values any) string {
	a, used := arguments{list: []any{values}}, 0
	if several, ok := values.(tuple); ok {
		a.list = several
	}
	text := r.substitute(format, percentField, func(groups []string) {
		key, flags, verb := groups[1], "%"+groups[2], groups[3]
		var value any
		if key != "" {
			value = defined(r.item(values, key))
		} else if verb != "%" {
			value = a.need(used, "for "+groups[0])
			used++
		}
		switch number, isNumber := asFloat(value); {
		case verb == "%":
			r.write("%")
		case verb == "s":
			r.write(fmt.Sprintf(flags+"s", r.text(value)))
		case verb == "r":
			r.write(fmt.Sprintf(flags+"s", r.capture(func() { r.writeRepr(value) })))
		case verb == "d" && is[int](toInteger(value, nil)) && isNumber:
			r.write(fmt.Sprintf(flags+"d", toInteger(value, 0)))
		case verb == "f" && isNumber:
			r.write(fmt.Sprintf(flags+"f", number))
		default:
			fail("%q cannot format %s", groups[0], typeName(value))
		}
	})
	if is[tuple](values) && used < len(a.list) {
		fail("the format takes %d values, not %d", used, len(a.list))
	}
	return text
}

// format is Python's str.format, for fields with no format specification.
func (r *renderer) format(format string, a arguments) any {
	used := 0
	return r.substitute(format, braceField, func(groups []string) {
		switch position, err := strconv.ParseUint(groups[1], 10, 16); {
		case groups[0] == "{{" || groups[0] == "}}":
			r.write(groups[0][:1])
		case groups[1] == "":
			r.write(r.text(a.need(used, "for {}")))
			used++
		case err == nil:
			r.write(r.text(a.need(int(position), groups[1])))
		default:
			r.write(r.text(a.need(len(a.list), groups[1])))
		}
	})
}
