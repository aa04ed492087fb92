package star

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// The re module is a part of Python's, on RE2: no pattern takes more than
// linear time to find a match, which matters since a built-in cannot be interrupted.

const maxCachedPatterns = 256

// patterns needs no lock, since a worker takes one call at a time.
type patterns map[string]*regexp.Regexp

func (p patterns) compile(pattern string) (*regexp.Regexp, error) {
	if re := p[pattern]; re != nil {
		return re, nil
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	if len(p) == maxCachedPatterns {
		clear(p)
	}
	p[pattern] = re
	return re, nil
}

// regexpCall is a call to one of the module's functions.
type regexpCall struct {
	*regexp.Regexp
	thread      *starlark.Thread
	text        string
	replacement starlark.Value
	count       int
}

func newRegexpModule() *starlarkstruct.Module {
	cache := patterns{}
	module := &starlarkstruct.Module{Name: "re", Members: starlark.StringDict{"escape": starlark.NewBuiltin("re.escape", escape)}}
	define := func(name, form string, run func(regexpCall) (starlark.Value, error)) {
		module.Members[name] = starlark.NewBuiltin("re."+name, func(thread *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			var pattern string
			call := regexpCall{thread: thread}
			parameters := []any{"pattern", &pattern, "string", &call.text}
			if name == "sub" {
				parameters = []any{"pattern", &pattern, "repl", &call.replacement, "string", &call.text, "count?", &call.count}
			}
			err := starlark.UnpackArgs(b.Name(), args, kwargs, parameters...)
			if err != nil {
				return nil, err
			}
			if call.Regexp, err = cache.compile(fmt.Sprintf(form, pattern)); err != nil {
				return nil, fmt.Errorf("%s: %w", b.Name(), err)
			}
			return run(call)
		})
	}
	define("search", "%s", regexpCall.search)
	define("match", `\A(?:%s)`, regexpCall.search)
	define("fullmatch", `\A(?:%s)\z`, regexpCall.search)
	define("findall", "%s", regexpCall.findAll)
	define("split", "%s", regexpCall.split)
	define("sub", "%s", regexpCall.substitute)
	return module
}

func escape(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var text string
	err := starlark.UnpackArgs(b.Name(), args, kwargs, "pattern", &text)
	return starlark.String(regexp.QuoteMeta(text)), err
}

func (c regexpCall) search() (starlark.Value, error) {
	if spans := c.FindStringSubmatchIndex(c.text); spans != nil {
		return match{c, spans}.value(), nil
	}
	return starlark.None, nil
}

func (c regexpCall) findAll() (starlark.Value, error) {
	var found []starlark.Value
	for _, groups := range c.FindAllStringSubmatch(c.text, -1) {
		if len(groups) <= 2 {
			found = append(found, starlark.String(groups[len(groups)-1]))
			continue
		}
		var tuple starlark.Tuple
		for _, group := range groups[1:] {
			tuple = append(tuple, starlark.String(group))
		}
		found = append(found, tuple)
	}
	return starlark.NewList(found), nil
}

func (c regexpCall) split() (starlark.Value, error) {
	var parts []starlark.Value
	end := 0
	for _, spans := range c.FindAllStringSubmatchIndex(c.text, -1) {
		parts = append(append(parts, starlark.String(c.text[end:spans[0]])), match{c, spans}.groups()...)
		end = spans[1]
	}
	return starlark.NewList(append(parts, starlark.String(c.text[end:]))), nil
}

func (c regexpCall) substitute() (starlark.Value, error) {
	if c.count <= 0 {
		c.count = -1
	}
	var out strings.Builder
	end := 0
	for _, spans := range c.FindAllStringSubmatchIndex(c.text, c.count) {
		replacement, err := match{c, spans}.replace()
		if err != nil {
			return nil, err
		}
		out.WriteString(c.text[end:spans[0]])
		out.WriteString(replacement)
		end = spans[1]
	}
	return starlark.String(out.String() + c.text[end:]), nil
}

type match struct {
	regexpCall
	spans []int
}

var templateEscape = regexp.MustCompile(`\\(?:([1-9]\d?)|g<(\w+)>|([\\nt]))`)

func (m match) replace() (_ string, err error) {
	if template, ok := m.replacement.(starlark.String); ok {
		return templateEscape.ReplaceAllStringFunc(string(template), func(escape string) string {
			parts := templateEscape.FindStringSubmatch(escape)
			if parts[3] != "" {
				return map[string]string{`\`: `\`, "n": "\n", "t": "\t"}[parts[3]]
			}
			index, unknown := m.index(parts[1] + parts[2])
			if unknown != nil {
				err = unknown
				return ""
			}
			text, _ := starlark.AsString(m.group(index))
			return text
		}), err
	}
	value, err := starlark.Call(m.thread, m.replacement, starlark.Tuple{m.value()}, nil)
	if err != nil {
		return "", err
	}
	text, ok := starlark.AsString(value)
	if !ok {
		return "", fmt.Errorf("re.sub: the function returned a %s, not a string", value.Type())
	}
	return text, nil
}

// index finds a group by its name or its number.
func (m match) index(name string) (int, error) {
	index, err := strconv.Atoi(name)
	if err != nil {
		index = m.SubexpIndex(name)
	}
	if index < 0 || index > m.NumSubexp() {
		return 0, fmt.Errorf("re: the pattern has no group %s", name)
	}
	return index, nil
}

func (m match) group(index int) starlark.Value {
	if m.spans[2*index] < 0 {
		return starlark.None
	}
	return starlark.String(m.text[m.spans[2*index]:m.spans[2*index+1]])
}

func (m match) groups() starlark.Tuple {
	groups := make(starlark.Tuple, m.NumSubexp())
	for i := range groups {
		groups[i] = m.group(i + 1)
	}
	return groups
}

func (m match) value() starlark.Value {
	method := func(name string, answer func(index int) starlark.Value) *starlark.Builtin {
		return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			var group starlark.Value = starlark.MakeInt(0)
			if err := starlark.UnpackPositionalArgs(name, args, kwargs, 0, &group); err != nil {
				return nil, err
			}
			index, err := m.index(strings.Trim(group.String(), `"`))
			if err != nil {
				return nil, err
			}
			return answer(index), nil
		})
	}
	return starlarkstruct.FromStringDict(starlark.String("match"), starlark.StringDict{
		"group":  method("group", m.group),
		"groups": method("groups", func(int) starlark.Value { return m.groups() }),
		"start":  method("start", func(index int) starlark.Value { return starlark.MakeInt(m.spans[2*index]) }),
		"end":    method("end", func(index int) starlark.Value { return starlark.MakeInt(m.spans[2*index+1]) }),
	})
}
