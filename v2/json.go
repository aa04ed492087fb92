package v2

import "github.com/ortserve/ortserve/v2/jsontree"

// ParseJSON reads one JSON value into the types that [Parameters] holds. An
// integer stays exact if it fits in 64 bits, and a number with a point or an
// exponent is a float64. ParseJSON skips a byte order mark and refuses
// duplicate keys. A syntax error gives its line, column and cause.
func ParseJSON(data []byte) (any, error) {
	value, err := jsontree.Parser{}.Plain(data)
	if err != nil {
		return nil, Errorf(Invalid, "%w", err)
	}
	return value, nil
}
