package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/ortserve/ortserve/codecs/textfile"

	v2 "github.com/ortserve/ortserve/v2"
)

// maxConfigBytes leaves room for a hundred thousand labels.
const maxConfigBytes = 16 << 20

// The closing quote is optional, or a file that lacks one would take quadratic time.
var stringOrNonFinite = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity`)

// readConfigFile reads a configuration file, as Python or an editor saved it, and
// returns it as standard JSON in UTF-8. NaN and Infinity become strings, which
// only a reader of that key refuses. Of a repeated key, the last counts, as it
// does for transformers. Its errors do not name the file.
func readConfigFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readJSON(file)
}

func readJSON(file io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("the file is over %d MiB, which no configuration is", maxConfigBytes>>20)
	}
	if data, err = textfile.Decode(data); err != nil {
		return nil, err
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
	if json.Valid(data) {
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
