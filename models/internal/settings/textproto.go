package settings

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxTextDepth is well past the nesting of any model configuration.
const maxTextDepth = 32

// textParser reads protobuf's text format without a schema, which lets every
// field that is not honoured be named; prototext can only refuse or drop them.
// Scalars come out as strings, and a field given twice as a list.
type textParser struct {
	text string
	at   int
}

func parseTextProto(data []byte) (map[string]any, error) {
	text, err := decodeSettings(data)
	if err != nil {
		return nil, err
	}
	p := textParser{text: text}
	return p.message("", 0)
}

func (p *textParser) expected(what string) error {
	before := p.text[:p.at]
	line := strings.Count(before, "\n") + 1
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	found := "the end of the file"
	if r, size := utf8.DecodeRuneInString(p.text[p.at:]); size > 0 {
		found = strconv.QuoteRune(r)
	}
	return fmt.Errorf("line %d, column %d: expected %s, found %s", line, column, what, found)
}

// peek skips space and comments, and returns the next byte, or "" at the end.
func (p *textParser) peek() string {
	for inComment := false; p.at < len(p.text); p.at++ {
		c := p.text[p.at]
		inComment = c == '#' || inComment && c != '\n'
		if !inComment && !strings.ContainsRune(" \t\n\v\f", rune(c)) {
			return p.text[p.at : p.at+1]
		}
	}
	return ""
}

func (p *textParser) skip(token string) bool {
	if p.peek() != token {
		return false
	}
	p.at += len(token)
	return true
}

func (p *textParser) word() string {
	p.peek()
	rest := strings.TrimLeftFunc(p.text[p.at:], func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("_.+-", r)
	})
	word := p.text[p.at : len(p.text)-len(rest)]
	p.at += len(word)
	return word
}

func (p *textParser) message(closer string, depth int) (map[string]any, error) {
	if depth > maxTextDepth {
		return nil, p.expected(fmt.Sprintf("at most %d levels of nesting", maxTextDepth))
	}
	fields := map[string]any{}
	for !p.skip(closer) {
		name := p.word()
		switch {
		case name == "" && p.peek() == "/":
			return nil, p.expected("a field name (a comment starts with #)")
		case name == "" && closer == "":
			return nil, p.expected("a field name")
		case name == "":
			return nil, p.expected("a field name or '" + closer + "'")
		case !p.skip(":") && !strings.ContainsAny(p.peek(), "{<["):
			return nil, p.expected(fmt.Sprintf("':' after %.40s", name))
		}
		value, err := p.valueOrList(depth)
		if err != nil {
			return nil, err
		}
		if earlier, repeated := fields[name]; repeated {
			value = append(asList(earlier), asList(value)...)
		}
		fields[name] = value
		_ = p.skip(",") || p.skip(";")
	}
	return fields, nil
}

func asList(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func (p *textParser) valueOrList(depth int) (any, error) {
	if !p.skip("[") {
		return p.value(depth)
	}
	list := []any{}
	for !p.skip("]") {
		value, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		list = append(list, value)
		if !p.skip(",") && p.peek() != "]" {
			return nil, p.expected("',' or ']'")
		}
	}
	return list, nil
}

func (p *textParser) value(depth int) (any, error) {
	switch {
	case p.skip("{"):
		return p.message("}", depth+1)
	case p.skip("<"):
		return p.message(">", depth+1)
	case p.atQuote():
		return p.quoted()
	}
	if word := p.word(); word != "" {
		return word, nil
	}
	return nil, p.expected("a value")
}

func (p *textParser) atQuote() bool { return p.peek() == `"` || p.peek() == "'" }

// quoted joins adjacent strings.
func (p *textParser) quoted() (string, error) {
	var text []byte
	for p.atQuote() {
		quote := p.text[p.at]
		for p.at++; p.at == len(p.text) || p.text[p.at] != quote; {
			rest := p.text[p.at:]
			if rest == "" || rest[0] == '\n' {
				return "", p.expected("a closing quote")
			}
			if len(rest) > 1 && rest[0] == '\\' && strings.ContainsRune(`'"?`, rune(rest[1])) {
				text, p.at = append(text, rest[1]), p.at+2
				continue
			}
			r, multibyte, tail, err := strconv.UnquoteChar(rest, quote)
			if err != nil {
				return "", p.expected(`an escape such as \\ or \n`)
			}
			if p.at += len(rest) - len(tail); multibyte {
				text = utf8.AppendRune(text, r)
			} else {
				text = append(text, byte(r))
			}
		}
		p.at++
	}
	return string(text), nil
}
