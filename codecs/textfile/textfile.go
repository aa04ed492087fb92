// Package textfile reads text files as editors and shells save them.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns UTF-8 with no byte order mark. It guesses no other encoding
// than a marked UTF-16, since a wrong guess would change tokens in silence.
func Decode(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, errors.New("it is a Git LFS pointer; run git lfs pull")
	}
	// UTF-16 with no mark has a zero in its first character.
	if utf8.Valid(data) && !bytes.Contains(data[:min(2, len(data))], []byte{0}) {
		return data, nil
	}
	number := 1
	for line := range bytes.Lines(data) {
		if !utf8.Valid(line) || bytes.Contains(line, []byte{0}) {
			break
		}
		number++
	}
	return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", number)
}

// Locate adds the line to an error from decoding data, if the cause is its JSON syntax.
func Locate(data []byte, err error) error {
	if err == nil {
		return nil
	}
	// A decoder's own offsets may count from a part of the file.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), syntax)
	}
	return err
}
