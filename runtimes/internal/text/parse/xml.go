package parse

import (
	"encoding/json"
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// In Qwen's XML, these come before a parameter's name, after it, and after its value.
const (
	XMLBeforeName = "<parameter="
	XMLAfterName  = ">\n"
	XMLAfterValue = "\n</parameter>"
)

type xmlState uint8

const (
	betweenParameters xmlState = iota
	// inValue waits, for as long as the value may be other than a string.
	inValue
	inString
)

// xmlReader reads values that are written bare, so that only the schema tells "1" from 1.
type xmlReader struct {
	schema     jsontree.Object
	state      xmlState
	hasMembers bool
	// types are those that the open parameter may have.
	types types
}

func (r xmlReader) read(text string) (_, rest string, next argumentReader) {
	var written []byte
	for {
		switch value, after, hasEnded := strings.Cut(text, XMLAfterValue); {
		case r.state == betweenParameters:
			text = strings.TrimLeft(text, spaces)
			tag, isParameter := strings.CutPrefix(text, XMLBeforeName)
			name, after, isNamed := strings.Cut(tag, XMLAfterName)
			switch {
			case isParameter && isNamed:
				written, text = r.openMember(written, name), after
			case isParameter || strings.HasPrefix(XMLBeforeName, text):
				return string(written), text, r
			case r.hasMembers:
				return string(written) + "}", text, nil
			default:
				return "{}", text, nil
			}
		case hasEnded && r.state == inString:
			written, text, r.state = append(appendEscaped(written, value), '"'), after, betweenParameters
		case hasEnded:
			written, text, r.state = appendValue(written, value, r.types), after, betweenParameters
		case r.state == inString:
			end := startOfTag(text, XMLAfterValue)
			return string(appendEscaped(written, text[:end])), text[end:], r
		case r.types.mayStartWith(text[:startOfTag(text, XMLAfterValue)]):
			return string(written), text, r
		default:
			written, r.state = append(written, '"'), inString
		}
	}
}

func (r *xmlReader) openMember(written []byte, name string) []byte {
	separator := "{"
	if r.hasMembers {
		separator = ", "
	}
	r.state, r.hasMembers, r.types = inValue, true, typesOfMember(r.schema, name)
	return append(appendString(append(written, separator...), name), ": "...)
}

// StringTest tells which texts, as the value of a parameter in Qwen's XML, are taken for strings.
func StringTest(schema jsontree.Object, name string) func(text string) bool {
	allowed := typesOfMember(schema, name)
	return func(text string) bool { return appendValue(nil, text, allowed)[0] == '"' }
}

// appendValue makes a string of a text that is no value of the other types.
func appendValue(written []byte, text string, allowed types) []byte {
	value := text
	switch {
	case text == "" || !allowed.mayStartWith(text):
		return appendString(written, text)
	case pythonWords[text] != "":
		value = pythonWords[text]
	case allowed != anyType && !json.Valid([]byte(text)) && (text[0] == '[' || text[0] == '{'):
		if converted, rest, _ := (literalReader{}).read(text); rest == "" {
			value = converted
		}
	}
	if !json.Valid([]byte(value)) {
		return appendString(written, text)
	}
	return append(written, value...)
}
