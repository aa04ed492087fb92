package jsonscan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	aKey           = "a key in double quotes"
	aValue         = "a value"
	commentCause   = "JSON has no comments; remove this one"
	duplicateCause = "duplicate key %.40q"
)

var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

func (s *Scanner) errorAt(pos int, format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	if encoding := wrongEncoding(s.data); encoding != "" {
		pos, cause = 0, encoding
	}
	before := s.data[:pos]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("invalid JSON at line %d, column %d: %s", line, column, cause)
}

func wrongEncoding(data []byte) string {
	if len(data) < 2 {
		return ""
	}
	switch start := string(data[:2]); {
	case start == "\xff\xfe", start == "\xfe\xff", (data[0] == 0) != (data[1] == 0):
		return "the text is UTF-16; save or send it as UTF-8"
	case start == "\x1f\x8b":
		return "the text is compressed with gzip; decompress it, or send it with Content-Encoding: gzip"
	case start == "--" && bytes.Contains(data[:min(len(data), 256)], []byte("form-data")):
		return "the text is a multipart form; send the JSON itself, as curl's --data-binary does"
	case start == "%7":
		return "the text is percent-encoded; send the JSON itself, as curl's --data-binary does"
	}
	return ""
}

// unexpected explains why what comes next is not what was expected.
func (s *Scanner) unexpected(expected string) error {
	rest := s.Rest()
	first, _ := utf8.DecodeRune(rest)
	word := leadingWord(rest)
	switch {
	case len(bytes.TrimSpace(s.data)) == 0:
		return s.errorAt(s.pos, "the text is empty")
	case len(rest) == 0, expected == aValue && len(word) == len(rest) && startsLiteral(word):
		return s.cutOff("where " + expected + " was expected")
	case startsComment(rest):
		return s.errorAt(s.pos, commentCause)
	case first == '\'':
		return s.errorAt(s.pos, "single quotes; JSON strings and keys take double quotes")
	case strings.ContainsRune("“”‘’", first):
		return s.errorAt(s.pos, "curly quotes; JSON strings and keys take straight double quotes")
	case expected == aKey && word != "":
		return s.errorAt(s.pos, "unquoted key; write %.40q in double quotes", word)
	case expected != aValue || word == "":
		return s.errorAt(s.pos, "expected %s, found %s", expected, quoteStart(rest))
	case pythonWords[word] != "":
		return s.errorAt(s.pos, "%s is Python; JSON spells it %s", word, pythonWords[word])
	case word == "NaN", word == "Infinity", word == "-Infinity":
		return s.errorAt(s.pos, "%s is not a JSON number, and only tensor data may hold it", word)
	}
	return s.errorAt(s.pos, "unquoted word %.40q; a string takes double quotes", word)
}

func (s *Scanner) cutOff(where string) error {
	return s.errorAt(len(s.data), "the text is cut off: it ends %s", where)
}

func startsComment(text []byte) bool {
	return bytes.HasPrefix(text, []byte("//")) || bytes.HasPrefix(text, []byte("/*")) || bytes.HasPrefix(text, []byte("#"))
}

func startsLiteral(word string) bool {
	return slices.ContainsFunc([]string{"true", "false", "null"}, func(literal string) bool { return strings.HasPrefix(literal, word) })
}

func leadingWord(text []byte) string {
	text = text[:min(len(text), 64)]
	end := bytes.IndexFunc(text, func(r rune) bool {
		return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	if end < 0 {
		end = len(text)
	}
	return string(text[:end])
}

func quoteStart(text []byte) string {
	if word := leadingWord(text); word != "" {
		return fmt.Sprintf("%.40q", word)
	}
	if r, size := utf8.DecodeRune(text); r != utf8.RuneError || size > 1 {
		return fmt.Sprintf("%q", r)
	}
	return fmt.Sprintf("byte %#x", text[0])
}
