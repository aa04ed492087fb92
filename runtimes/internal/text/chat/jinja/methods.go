package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// readOnly stands for the methods that transformers' sandbox forbids.
func readOnly(name string) function {
	return func(*renderer, arguments) any {
		fail("%s is not allowed: a template cannot change a list or a dictionary", name)
		return nil
	}
}

func dictMethod(d *Dict, name string) function {
	switch name {
	case "get":
		return func(r *renderer, a arguments) any {
			r.read(a.need(0, "key"))
			if value, found := d.Get(a.need(0, "key")); found {
				return value
			}
			return a.get(1, "default", nil)
		}
	case "items":
		return func(r *renderer, _ arguments) any { return r.pairs(d) }
	case "keys":
		return func(*renderer, arguments) any { return d.keys }
	case "values":
		return func(r *renderer, _ arguments) any {
			return r.transform(d.keys, func(key any) any { return d.values[key] })
		}
	case "copy":
		return func(*renderer, arguments) any { return d }
	case "pop", "popitem", "update", "setdefault", "clear":
		return readOnly(name)
	}
	return nil
}

func listMethod(items []any, name string) function {
	switch name {
	case "index":
		return func(r *renderer, a arguments) any {
			if len(a.list) > 1 {
				fail("index takes no start or end")
			}
			index := slices.IndexFunc(items, func(item any) bool { return r.equal(item, a.need(0, "value")) })
			if index < 0 {
				fail("the value is not in the list")
			}
			return index
		}
	case "count":
		return func(r *renderer, a arguments) any {
			return len(r.keep(items, func(item any) bool { return r.equal(item, a.need(0, "value")) }))
		}
	case "copy":
		return func(*renderer, arguments) any { return items }
	case "append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear":
		return readOnly(name)
	}
	return nil
}

type textMethod func(r *renderer, text string, a arguments) any

func stringMethod(name string) textMethod {
	switch name {
	case "strip":
		return stripping(strings.TrimFunc)
	case "lstrip":
		return stripping(strings.TrimLeftFunc)
	case "rstrip":
		return stripping(strings.TrimRightFunc)
	case "startswith":
		return matching(strings.HasPrefix)
	case "endswith":
		return matching(strings.HasSuffix)
	case "removeprefix":
		return withText(strings.TrimPrefix)
	case "removesuffix":
		return withText(strings.TrimSuffix)
	case "count":
		return withText(strings.Count)
	case "find":
		return finding(strings.Index)
	case "rfind":
		return finding(strings.LastIndex)
	case "upper":
		return recasing(cases.Upper(language.Und).String)
	case "lower":
		return recasing(cases.Lower(language.Und).String)
	case "capitalize":
		return recasing(capitalize)
	case "title":
		return recasing(titleAfter(func(c rune) bool { return !unicode.IsLetter(c) }))
	case "isdigit":
		return consistingOf(unicode.IsDigit)
	case "isalpha":
		return consistingOf(unicode.IsLetter)
	case "isalnum":
		return consistingOf(func(c rune) bool { return unicode.IsLetter(c) || unicode.IsNumber(c) })
	case "isspace":
		return consistingOf(tokenizer.IsPythonSpace)
	case "split":
		return split
	case "rsplit":
		return splitFromEnd
	case "splitlines":
		return func(r *renderer, text string, a arguments) any {
			return r.lines(text, truth(a.get(0, "keepends", false)))
		}
	case "partition":
		return partition
	case "replace":
		return replace
	case "format":
		return (*renderer).format
	case "join":
		return func(r *renderer, text string, a arguments) any {
			return r.joinTexts(r.items(a.need(0, "iterable")), text, needString)
		}
	}
	return nil
}

func stripping(trim func(string, func(rune) bool) string) textMethod {
	return func(r *renderer, text string, a arguments) any {
		characters := a.get(0, "chars", nil)
		if characters == nil {
			return trim(text, tokenizer.IsPythonSpace)
		}
		return trim(text, func(c rune) bool {
			r.read(characters)
			return strings.ContainsRune(needString(characters), c)
		})
	}
}

func matching(has func(text, part string) bool) textMethod {
	return func(r *renderer, text string, a arguments) any {
		parts, several := a.need(0, "prefix").(tuple)
		if !several {
			parts = tuple{a.need(0, "prefix")}
		}
		text = r.bounded(text, a)
		return len(r.keep(parts, func(part any) bool {
			r.read(part)
			return has(text, needString(part))
		})) > 0
	}
}

// bounded applies a method's optional start and end.
func (r *renderer) bounded(text string, a arguments) string {
	if len(a.list) < 2 {
		return text
	}
	return r.slice(text, a.list[1], a.get(2, "", nil), nil).(string)
}

func withText[T any](apply func(text, other string) T) textMethod {
	return func(r *renderer, text string, a arguments) any {
		return apply(r.bounded(text, a), needString(a.need(0, "text")))
	}
}

func finding(index func(text, part string) int) textMethod {
	return func(r *renderer, text string, a arguments) any {
		searched, start := r.bounded(text, a), 0
		found := index(searched, needString(a.need(0, "text")))
		if found < 0 {
			return found
		}
		if from := a.get(1, "", nil); from != nil {
			start = r.length(r.slice(text, nil, from, nil))
		}
		return start + utf8.RuneCountInString(searched[:found])
	}
}

func recasing(change func(string) string) textMethod {
	return func(r *renderer, text string, _ arguments) any {
		r.allocate(len(text), 1)
		r.step(len(text) / 8)
		return change(text)
	}
}

func capitalize(text string) string { return titleAfter(func(rune) bool { return false })(text) }

// titleAfter capitalizes the first character, and each one after a separator.
func titleAfter(separates func(rune) bool) func(string) string {
	return func(text string) string {
		starts := true
		return strings.Map(func(c rune) rune {
			changed := unicode.ToLower(c)
			if starts {
				changed = unicode.ToTitle(c)
			}
			starts = separates(c)
			return changed
		}, text)
	}
}

func consistingOf(class func(rune) bool) textMethod {
	return func(_ *renderer, text string, _ arguments) any {
		return text != "" && strings.TrimFunc(text, class) == ""
	}
}

func split(r *renderer, text string, a arguments) any {
	separator, cuts := a.get(0, "sep", nil), needInt(a.get(1, "maxsplit", -1))
	if separator == "" {
		fail("the separator is empty")
	}
	parts := []any{}
	for ; ; cuts-- {
		r.allocate(1, itemBytes)
		var end, skip int
		if separator != nil {
			end, skip = strings.Index(text, needString(separator)), len(needString(separator))
		} else if text = strings.TrimLeftFunc(text, tokenizer.IsPythonSpace); text == "" {
			return parts
		} else {
			end = strings.IndexFunc(text, tokenizer.IsPythonSpace)
		}
		if end < 0 || cuts == 0 {
			return append(parts, text)
		}
		parts, text = append(parts, text[:end]), text[end+skip:]
	}
}

func splitFromEnd(r *renderer, text string, a arguments) any {
	reversed := func(value any) any { return r.slice(value, nil, nil, -1) }
	separator := a.get(0, "sep", nil)
	if separator != nil {
		separator = reversed(separator)
	}
	parts := split(r, reversed(text).(string), arguments{list: []any{separator, a.get(1, "maxsplit", -1)}})
	return reversed(r.transform(parts.([]any), reversed))
}

func (r *renderer) lines(text string, keepEnds bool) []any {
	lines := []any{}
	for text != "" {
		r.allocate(1, itemBytes)
		end := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, text)
		}
		_, width := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], "\r\n") {
			width++
		}
		if keepEnds {
			end, width = end+width, 0
		}
		lines, text = append(lines, text[:end]), text[end+width:]
	}
	return lines
}

func partition(_ *renderer, text string, a arguments) any {
	separator := needString(a.need(0, "sep"))
	if before, after, found := strings.Cut(text, separator); found {
		return tuple{before, separator, after}
	}
	return tuple{text, "", ""}
}

func replace(r *renderer, text string, a arguments) any {
	old, with, count := r.text(a.need(0, "old")), r.text(a.need(1, "new")), strings.Count(text, r.text(a.need(0, "old")))
	if limit := a.get(2, "count", nil); limit != nil && needInt(limit) >= 0 {
		count = min(count, needInt(limit))
	}
	if count > 0 {
		r.allocateText(0, len(text)+count*(len(with)-len(old)))
	}
	r.step(count)
	return strings.Replace(text, old, with, count)
}

func (r *renderer) joinTexts(items []any, separator string, text func(any) string) string {
	r.step(len(items))
	return r.capture(func() {
		for i, item := range items {
			if i > 0 {
				r.write(separator)
			}
			r.write(text(item))
		}
	})
}
