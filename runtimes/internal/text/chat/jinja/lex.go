package jinja

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

type tokenKind int

const (
	endToken tokenKind = iota
	textToken
	// wordToken is a name, an operator or a tag's delimiter.
	wordToken
	literalToken
)

type token struct {
	kind tokenKind
	text string
	// value is a literal's.
	value any
	line  int
}

var (
	tagStart  = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart  = regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`)
	rawEnd    = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	word      = regexp.MustCompile(`^(?:[\pL_][\pL\pN_]*|\*\*|//|[=!<>]=|[-+*/%~<>=.,:|()\[\]{}])`)
	integer   = regexp.MustCompile(`^\d+(?:_\d+)*`)
	fraction  = regexp.MustCompile(`^\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)`)
	quoted    = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)
	octal     = regexp.MustCompile(`^[0-7]{1,3}`)
	lineBreak = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

type lexer struct {
	source string
	at     int
	line   *int
	tokens []token
}

func lex(source string, line *int) []token {
	*line = 1
	l := lexer{source: strings.TrimSuffix(lineBreak.Replace(source), "\n"), line: line}
	for {
		found := tagStart.FindStringIndex(l.rest())
		if found == nil {
			l.add(textToken, l.rest(), nil)
			l.add(endToken, "the end of the template", nil)
			return l.tokens
		}
		opener := l.rest()[found[0]:found[1]]
		l.text(found[0], opener[2:], opener[1] != '{')
		l.advance(len(opener))
		switch raw := rawStart.FindString(l.rest()); {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '{':
			l.code("{{", "}}")
		case raw != "":
			l.advance(len(raw))
			l.raw()
		default:
			l.code("{%", "%}")
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) advance(bytes int) {
	*l.line += strings.Count(l.rest()[:bytes], "\n")
	l.at += bytes
}

func (l *lexer) skipSpace() {
	l.advance(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), tokenizer.IsPythonSpace)))
}

func (l *lexer) add(kind tokenKind, text string, value any) {
	l.tokens = append(l.tokens, token{kind, text, value, *l.line})
}

// text takes what comes before a tag that opens with this sign.
func (l *lexer) text(length int, sign string, isBlock bool) {
	text := l.rest()[:length]
	lastLine := strings.LastIndexByte(text, '\n') + 1
	startsLine := lastLine > 0 || l.at == 0 || l.source[l.at-1] == '\n'
	switch {
	case sign == "-":
		text = strings.TrimRightFunc(text, tokenizer.IsPythonSpace)
	case sign == "" && isBlock && startsLine && strings.TrimFunc(text[lastLine:], tokenizer.IsPythonSpace) == "":
		text = text[:lastLine]
	}
	l.add(textToken, text, nil)
	l.advance(length)
}

// trimAfter drops the space after a tag that closes with this sign.
func (l *lexer) trimAfter(sign string, isBlock bool) {
	if sign == "-" {
		l.skipSpace()
	} else if sign != "+" && isBlock && strings.HasPrefix(l.rest(), "\n") {
		l.advance(1)
	}
}

func (l *lexer) comment() {
	comment, _, closed := strings.Cut(l.rest(), "#}")
	if !closed {
		fail("a comment is never closed")
	}
	l.advance(len(comment) + len("#}"))
	l.trimAfter(comment[max(len(comment)-1, 0):], true)
}

func (l *lexer) raw() {
	rest := l.rest()
	end := rawEnd.FindStringSubmatchIndex(rest)
	if end == nil {
		fail("a raw block is never closed")
	}
	l.text(end[0], rest[end[2]:end[3]], true)
	l.advance(end[1] - end[0])
	l.trimAfter(rest[end[4]:end[5]], true)
}

func (l *lexer) code(opener, closer string) {
	l.add(wordToken, opener, nil)
	for brackets := 0; ; {
		l.skipSpace()
		for _, sign := range []string{"", "-", "+"} {
			if brackets <= 0 && strings.HasPrefix(l.rest(), sign+closer) {
				l.add(wordToken, closer, nil)
				l.advance(len(sign + closer))
				l.trimAfter(sign, closer == "%}")
				return
			}
		}
		text := l.codeToken(opener)
		l.advance(len(text))
		switch text {
		case "(", "[", "{":
			brackets++
		case ")", "]", "}":
			brackets--
		}
	}
}

func (l *lexer) codeToken(opener string) (text string) {
	rest := l.rest()
	if text = word.FindString(rest); text != "" {
		l.add(wordToken, text, nil)
	} else if text = quoted.FindString(rest); text != "" {
		l.add(literalToken, text, unescape(text[1:len(text)-1]))
	} else if text = fraction.FindString(rest); text != "" && l.source[l.at-1] != '.' {
		value, _ := strconv.ParseFloat(text, 64) // Too large is infinite, as in Python.
		l.add(literalToken, text, value)
	} else if text = integer.FindString(rest); text != "" {
		l.add(literalToken, text, parseInteger(strings.ReplaceAll(text, "_", "")))
	} else if rest == "" {
		fail("%s is never closed", opener)
	} else {
		fail("unexpected %.1q", rest)
	}
	return text
}

// unescape reads Python's escapes. An unknown one keeps its backslash.
func unescape(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		if out.WriteString(before); !found {
			return out.String()
		}
		digits := octal.FindString(after)
		switch r, _, tail, err := strconv.UnquoteChar(text[len(before):], 0); {
		case digits != "":
			code, _ := strconv.ParseInt(digits, 8, 32)
			out.WriteRune(rune(code))
			text = after[len(digits):]
		case err == nil:
			out.WriteRune(r)
			text = tail
		case after[0] == '\n':
			text = after[1:]
		case after[0] == '"' || after[0] == '\'':
			out.WriteByte(after[0])
			text = after[1:]
		case strings.IndexByte("xuUN", after[0]) >= 0:
			fail("the escape %.10q is not supported", text[len(before):])
		default:
			out.WriteByte('\\')
			text = after
		}
	}
}
