package codecs

import (
	"errors"
	"fmt"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
)

const maxEmbeddedValues = 4096

// parseEmbeddedJSON reads JSON that arrived inside a string, where the
// transport's limits could not see it. A value takes far more memory than its
// text, so values are counted first.
func parseEmbeddedJSON(text string, maxValues int) (any, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the JSON is not valid UTF-8")
	}
	if countSeparators(text) >= maxValues {
		return nil, fmt.Errorf("the JSON holds more than %d values", maxValues)
	}
	return v2.ParseJSON([]byte(text))
}

// countSeparators counts the commas outside strings.
func countSeparators(text string) int {
	count, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			inString = !inString
		case ',':
			if !inString {
				count++
			}
		}
	}
	return count
}
