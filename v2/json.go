package v2

import (
	"errors"
	"math"

	"github.com/ortserve/ortserve/v2/internal/jsonscan"
)

// maxParseDepth only protects the stack. Requests have a lower limit of their own.
const maxParseDepth = 1000

// ParseJSON reads one JSON value into the types that [Parameters] holds. An
// integer stays exact if it fits in 64 bits, and a number with a point or an
// exponent is a float64. ParseJSON skips a byte order mark and refuses
// duplicate keys. A syntax error gives its line, column and cause.
func ParseJSON(data []byte) (any, error) {
	scanner := jsonscan.New(data, jsonscan.Limits{Depth: maxParseDepth, Values: math.MaxInt})
	value, err := scanner.Value()
	if err == nil {
		err = scanner.End()
	}
	switch {
	case errors.Is(err, jsonscan.ErrTooDeep):
		return nil, Errorf(Invalid, "%w: more than %d levels", err, maxParseDepth)
	case err != nil:
		return nil, Errorf(Invalid, "%w", err)
	}
	return value, nil
}
