package jinja

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// filter applies a filter by name. An unknown one fails only here, because a
// template may hold one on a path that no chat takes.
func (r *renderer) filter(name string, value any, a arguments) any {
	r.enter()
	defer r.leave()
	r.read(value)
	switch name {
	case "default", "d":
		if is[undefined](value) || truth(a.get(1, "boolean", false)) && !truth(value) {
			return a.get(0, "default_value", "")
		}
		return value
	case "tojson":
		return toJSON(r, value, a)
	case "length", "count":
		return r.length(value)
	case "string", "safe":
		return r.text(value)
	case "trim":
		return stringMethod("strip")(r, r.text(value), a)
	case "upper", "lower", "capitalize", "replace":
		return stringMethod(name)(r, r.text(value), a)
	case "title":
		return recasing(titleAfter(func(c rune) bool { return tokenizer.IsPythonSpace(c) || strings.ContainsRune("-({[<", c) }))(r, r.text(value), a)
	case "escape", "e":
		return r.capture(func() { r.writeEscaped(r.text(value), func(c rune) string { return htmlEscapes[c] }) })
	case "indent":
		return r.indent(needString(value), a)
	case "format":
		if a.named != nil {
			return r.interpolate(r.text(value), a.named)
		}
		return r.interpolate(r.text(value), tuple(a.list))
	case "int":
		if a.get(1, "base", 10) != 10 {
			fail("int reads only base 10")
		}
		return toInteger(defined(value), a.get(0, "default", 0))
	case "float":
		return toFloat(defined(value), a.get(0, "default", 0.0))
	case "abs":
		if r.compare(value, 0) < 0 {
			return r.operate(0, "-", value)
		}
		return value
	case "round":
		return round(value, a)
	case "items", "dictsort":
		return r.dictFilter(name, value, a)
	case "map", "select", "reject", "selectattr", "rejectattr":
		if !truth(value) {
			return generator{}
		}
		return generator(r.lazyFilter(name, r.items(value), a))
	}
	return r.listFilter(name, value, a)
}

var htmlEscapes = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&#34;", '\'': "&#39;"}

func (r *renderer) dictFilter(name string, value any, a arguments) any {
	if name == "items" && is[undefined](value) {
		return generator{}
	}
	d, ok := defined(value).(*Dict)
	if !ok {
		fail("%s needs a dictionary, not %s", name, typeName(value))
	}
	if name == "items" {
		return generator(r.pairs(d))
	}
	column := 0
	if a.get(1, "by", "key") == "value" {
		column = 1
	}
	return r.sorted(r.pairs(d), r.sortKey(column, a.get(0, "case_sensitive", false)), truth(a.get(2, "reverse", false)))
}

func (r *renderer) lazyFilter(name string, items []any, a arguments) []any {
	if path, byAttribute := a.named.Get("attribute"); name == "map" && byAttribute {
		return r.transform(items, func(item any) any {
			value := r.follow(item, path)
			if fallback, _ := a.named.Get("default"); fallback != nil && is[undefined](value) {
				return fallback
			}
			return value
		})
	} else if name == "map" {
		filter := needString(a.need(0, ""))
		return r.transform(items, func(item any) any { return r.filter(filter, item, a.from(1)) })
	}
	var path any
	if strings.HasSuffix(name, "attr") {
		path = a.need(0, "")
		a = a.from(1)
	}
	return r.keep(items, func(item any) bool {
		item = r.follow(item, path)
		passes := truth(item)
		if len(a.list) > 0 {
			passes = r.satisfies(needString(a.list[0]), item, a.from(1))
		}
		return passes == strings.HasPrefix(name, "select")
	})
}

func (r *renderer) listFilter(name string, value any, a arguments) any {
	switch name {
	case "list":
		return r.items(value)
	case "first":
		return r.item(r.items(value), 0)
	case "last":
		return r.item(r.items(value), -1)
	case "reverse":
		if !is[string](value) {
			value = r.items(value)
		}
		return r.slice(value, nil, nil, -1)
	case "join":
		path := a.get(1, "attribute", nil)
		return r.joinTexts(r.items(value), r.text(a.get(0, "d", "")), func(item any) string { return r.text(r.follow(item, path)) })
	case "sort":
		key := r.sortKey(a.get(2, "attribute", nil), a.get(1, "case_sensitive", false))
		return r.sorted(r.items(value), key, truth(a.get(0, "reverse", false)))
	case "min", "max":
		key := r.sortKey(a.get(1, "attribute", nil), a.get(0, "case_sensitive", false))
		return r.item(r.sorted(r.items(value), key, name == "max"), 0)
	case "unique":
		key, seen := r.sortKey(a.get(1, "attribute", nil), a.get(0, "case_sensitive", false)), &Dict{}
		return generator(r.keep(r.items(value), func(item any) bool {
			before := len(seen.keys)
			r.set(seen, key(item), nil)
			return len(seen.keys) > before
		}))
	case "sum":
		sum := a.get(1, "start", 0)
		for _, item := range r.items(value) {
			r.step(1)
			sum = r.operate(sum, "+", r.follow(item, a.get(0, "attribute", nil)))
		}
		return sum
	}
	fail("unknown filter %.40q", name)
	return nil
}

// follow looks up a dotted path. A nil one is the value itself.
func (r *renderer) follow(value, path any) any {
	dotted, isDotted := path.(string)
	if path == nil {
		return value
	} else if !isDotted {
		return r.item(value, path)
	}
	for part := range strings.SplitSeq(dotted, ".") {
		r.step(1)
		if index, err := strconv.Atoi(part); err == nil {
			value = r.item(value, index)
		} else {
			value = r.item(value, part)
		}
	}
	return value
}

func (r *renderer) sortKey(path, caseSensitive any) func(any) any {
	return func(item any) any {
		key := r.follow(item, path)
		if is[string](key) && !truth(caseSensitive) {
			return r.filter("lower", key, arguments{})
		}
		return key
	}
}

func (r *renderer) sorted(items []any, key func(any) any, reverse bool) []any {
	keyed := r.transform(items, func(item any) any { return tuple{key(item), item} })
	slices.SortStableFunc(keyed, func(a, b any) int {
		if reverse {
			a, b = b, a
		}
		return r.compare(a.(tuple)[0], b.(tuple)[0])
	})
	return r.transform(keyed, func(pair any) any { return pair.(tuple)[1] })
}

func (r *renderer) indent(text string, a arguments) string {
	indentation, first, blank := r.indentation(a.get(0, "width", 4)), truth(a.get(1, "first", false)), truth(a.get(2, "blank", false))
	return r.capture(func() {
		for i, line := range r.lines(r.concatenate(text, "\n"), false) {
			if i > 0 {
				r.write("\n")
			}
			if i == 0 && first || i > 0 && (blank || line != "") {
				r.write(indentation)
			}
			r.write(line.(string))
		}
	})
}

func toFloat(value, fallback any) any {
	if digits, ok := value.(longInteger); ok {
		value = string(digits)
	}
	if text, ok := value.(string); ok {
		if f, err := strconv.ParseFloat(strings.TrimFunc(text, tokenizer.IsPythonSpace), 64); err == nil {
			return f
		}
	} else if f, ok := asFloat(value); ok {
		return f
	}
	return fallback
}

var wholeNumber = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)$`)

func toInteger(value, fallback any) any {
	if n, ok := asInt(value); ok {
		return n
	}
	if text, ok := value.(string); ok {
		// A float64 would lose digits.
		if parts := wholeNumber.FindStringSubmatch(strings.TrimFunc(text, tokenizer.IsPythonSpace)); parts != nil {
			return parseInteger(parts[1] + parts[2])
		}
	}
	switch f, isNumber := toFloat(value, nil).(float64); {
	case is[longInteger](value):
		return value
	case isNumber && math.Abs(f) < math.MaxInt64:
		return int(f)
	case isNumber && math.Abs(f) <= math.MaxFloat64:
		return longInteger(strconv.FormatFloat(f, 'f', 0, 64))
	}
	return fallback
}

func round(value any, a arguments) any {
	f, isNumber := asFloat(value)
	if !isNumber {
		fail("%s cannot be rounded", typeName(value))
	}
	digits := min(needInt(a.get(0, "precision", 0)), 20)
	switch method, scale := a.get(1, "method", "common"), math.Pow10(digits); {
	case method == "ceil":
		return math.Ceil(f*scale) / scale
	case method == "floor":
		return math.Floor(f*scale) / scale
	case digits < 0:
		f = math.RoundToEven(f*scale) * math.Pow10(-digits)
	default: // Scaling would round twice.
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'f', digits, 64), 64)
	}
	if is[int](value) {
		return int(f)
	}
	return f
}
