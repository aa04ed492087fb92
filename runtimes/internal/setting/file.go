package setting

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	v2 "github.com/ortserve/ortserve/v2"
)

// maxFileBytes leaves room for a hundred thousand labels.
const maxFileBytes = 16 << 20

// The closing quote is optional, or a file that lacks one would take quadratic time.
var stringOrNonFinite = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity`)

// ReadJSON reads a configuration file, as Python or an editor saved it, and
// returns it as standard JSON in UTF-8. NaN and Infinity become strings, which
// only a reader of that key refuses. Of a repeated key, the last counts, as it
// does for transformers. Its errors do not name the file.
func ReadJSON(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readJSON(file)
}

func readJSON(file io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB, which no configuration is", maxFileBytes>>20)
	}
	if _, err := v2.ParseJSON(data); err == nil {
		return data, nil
	}
	data = stringOrNonFinite.ReplaceAllFunc(data, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return fmt.Appendf(nil, "%q", token)
	})
	if json.Valid(data) && utf8.Valid(data) {
		data = withoutRepeatedKeys(data)
	}
	_, err = v2.ParseJSON(data)
	return data, err
}

// withoutRepeatedKeys takes valid JSON, which neither step can fail on.
func withoutRepeatedKeys(data []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	data, _ = json.Marshal(value)
	return data
}
