package parse

import "fmt"

// jsonReader passes on a JSON object as it was written.
type jsonReader struct {
	depth             int
	inString, escaped bool
}

func (r jsonReader) read(text string) (json, rest string, next argumentReader) {
	for i := range len(text) {
		switch c := text[i]; {
		case r.escaped:
			r.escaped = false
		case c == '"':
			r.inString = !r.inString
		case r.inString:
			r.escaped = c == '\\'
		case c == '{':
			r.depth++
		case c == '}':
			if r.depth--; r.depth == 0 {
				return text[:i+1], text[i+1:], nil
			}
		}
	}
	return text, "", r
}

var shortEscapes = map[byte]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// appendEscaped writes a piece of a JSON string, which may be cut inside a character.
func appendEscaped(json []byte, text string) []byte {
	for i := range len(text) {
		switch c := text[i]; {
		case c >= ' ' && c != '"' && c != '\\':
			json = append(json, c)
		case shortEscapes[c] != "":
			json = append(json, shortEscapes[c]...)
		default:
			json = fmt.Appendf(json, `\u%04x`, c)
		}
	}
	return json
}

func appendString(json []byte, text string) []byte {
	return append(appendEscaped(append(json, '"'), text), '"')
}
