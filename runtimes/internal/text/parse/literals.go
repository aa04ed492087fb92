package parse

import (
	"cmp"
	"strconv"
	"strings"
)

// GemmaQuote is on both sides of a string, in which nothing is escaped.
const GemmaQuote = `<|"|>`

var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// literalReader reads the notations that differ from JSON in their spelling
// alone: Gemma's objects, and Python's values and keyword arguments.
type literalReader struct {
	// rawQuote, unless empty, encloses strings that have no escapes.
	rawQuote string
	// closers has the bracket that ends each open list or object. The first may be a call's parenthesis.
	closers string
	// quote ends the string that is open.
	quote string
	atKey bool
	// unwritten is JSON that stands for no text.
	unwritten string
}

// newKeywordReader reads what is between a Python call's parentheses.
func newKeywordReader() literalReader {
	return literalReader{closers: ")", atKey: true, unwritten: "{"}
}

func (r literalReader) read(text string) (_, rest string, next argumentReader) {
	json := []byte(r.unwritten)
	for r.unwritten = ""; text != ""; {
		if text[0] == ')' && r.quote == "" && r.closers == ")" {
			return string(json) + "}", text, nil
		}
		var used int
		if r.quote != "" {
			json, used = r.readString(json, text)
		} else {
			json, used = r.readSymbol(json, text)
		}
		if text = text[used:]; used == 0 {
			break
		} else if r.closers == "" {
			return string(json), text, nil
		}
	}
	return string(json), text, r
}

// readSymbol uses nothing while a word or a quote may go on.
func (r *literalReader) readSymbol(json []byte, text string) (_ []byte, used int) {
	switch c := text[0]; {
	case strings.Contains(spaces, text[:1]):
	case c == '{':
		json, r.closers, r.atKey = append(json, c), r.closers+"}", true
	case c == '[':
		json, r.closers, r.atKey = append(json, c), r.closers+"]", false
	case c == '}' || c == ']':
		json, r.closers, r.atKey = append(json, c), r.closers[:len(r.closers)-1], false
	case c == ',':
		json, r.atKey = append(json, ", "...), !strings.HasSuffix(r.closers, "]")
	case r.atKey && c == r.assignment():
		json, r.atKey = append(json, ": "...), false
	case c == '"' || c == '\'':
		json, r.quote = append(json, '"'), text[:1]
	case r.rawQuote != "" && strings.HasPrefix(text, r.rawQuote):
		r.quote = r.rawQuote
		return append(json, '"'), len(r.quote)
	case strings.HasPrefix(r.rawQuote, text):
		return json, 0
	default:
		return r.readWord(json, text)
	}
	return json, 1
}

func (r *literalReader) assignment() byte {
	if r.closers == ")" {
		return '='
	}
	return ':'
}

func (r *literalReader) readWord(json []byte, text string) (_ []byte, used int) {
	ends := ",}])" + spaces
	if r.atKey {
		ends = string(r.assignment())
	}
	switch used = 1 + strings.IndexAny(text[1:], ends); {
	case used == 0:
		return json, 0
	case r.atKey:
		return appendString(json, strings.TrimRight(text[:used], spaces)), used
	default:
		return append(json, cmp.Or(pythonWords[text[:used]], text[:used])...), used
	}
}

func (r *literalReader) readString(json []byte, text string) (_ []byte, used int) {
	switch {
	case strings.HasPrefix(text, r.quote):
		used, r.quote = len(r.quote), ""
		return append(json, '"'), used
	case r.quote == r.rawQuote:
		if used = strings.Index(text, r.quote); used < 0 {
			used = startOfTag(text, r.quote)
		}
	case text[0] == '\\':
		return readEscape(json, text)
	default:
		if used = strings.IndexAny(text, r.quote+`\`); used < 0 {
			used = len(text)
		}
	}
	return appendEscaped(json, text[:used]), used
}

// longEscapes have the lengths of those that Python has and JSON lacks.
var longEscapes = map[byte]int{'x': len(`\x00`), 'U': len(`\U00000000`)}

func readEscape(json []byte, text string) (_ []byte, used int) {
	if len(text) < 2 || len(text) < longEscapes[text[1]] {
		return json, 0
	}
	if length := longEscapes[text[1]]; length > 0 {
		if char, _, _, err := strconv.UnquoteChar(text[:length], 0); err == nil {
			return appendEscaped(json, string(char)), length
		}
	}
	switch {
	case text[1] == '\'':
		return append(json, '\''), 2
	case strings.ContainsAny(text[1:2], `"\/bfnrtu`):
		return append(json, text[:2]...), 2
	default: // Python keeps the backslash of an escape that it does not know.
		return append(json, `\\`...), 1
	}
}
