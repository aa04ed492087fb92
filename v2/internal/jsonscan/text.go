package jsonscan

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text reads the string that Peek has found. Unless the string has escapes,
// the result shares the Scanner's memory.
func (s *Scanner) Text() ([]byte, error) {
	var unescaped []byte
	data, start := s.data, s.pos+1
	for i := start; i < len(data); {
		switch c := data[i]; {
		case c == '"':
			s.pos = i + 1
			if unescaped == nil {
				return data[start:i], nil
			}
			return append(unescaped, data[start:i]...), nil
		case c == '\\':
			r, size, err := s.escape(i)
			if err != nil {
				return nil, err
			}
			unescaped = utf8.AppendRune(append(unescaped, data[start:i]...), r)
			i += size
			start = i
		case c == '\n', c == '\r':
			return nil, s.errorAt(i, `raw newline in a string; write it as \n, or close the string`)
		case c < ' ':
			return nil, s.errorAt(i, `raw control character %q in a string; write it as \u%04x`, c, c)
		case c < utf8.RuneSelf:
			i++
		case !utf8.FullRune(data[i:]):
			i = len(data)
		default:
			_, size := utf8.DecodeRune(data[i:])
			if size == 1 {
				return nil, s.errorAt(i, "byte %#x is not UTF-8; save or send the text as UTF-8", c)
			}
			i += size
		}
	}
	return nil, s.cutOff("inside a string")
}

const unicodeEscapeSize = len(`\u0000`)

func (s *Scanner) escape(at int) (r rune, size int, err error) {
	rest := s.data[at:]
	if len(rest) < 2 || rest[1] == 'u' && len(rest) < unicodeEscapeSize {
		return 0, 0, s.cutOff("inside a string")
	}
	if i := strings.IndexByte(`"\/bfnrt`, rest[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2, nil
	}
	r, ok := unicodeEscape(rest)
	if !ok {
		return 0, 0, s.errorAt(at, `unknown escape: a backslash before %s; write a backslash itself as \\`, quoteStart(rest[1:]))
	}
	if !utf16.IsSurrogate(r) {
		return r, unicodeEscapeSize, nil
	}
	low, _ := unicodeEscape(rest[unicodeEscapeSize:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return 0, 0, s.errorAt(at, "%s is half of a surrogate pair; the text was cut inside a character", rest[:unicodeEscapeSize])
	}
	return r, 2 * unicodeEscapeSize, nil
}

func unicodeEscape(text []byte) (rune, bool) {
	if len(text) < unicodeEscapeSize || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	code, err := strconv.ParseUint(string(text[2:unicodeEscapeSize]), 16, 16)
	return rune(code), err == nil
}
