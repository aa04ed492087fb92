// Package settings reads MLServer's and Triton's settings, from files and from
// the environment.
package settings

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	v2 "github.com/ortserve/ortserve/v2"
)

// decodeText turns a file, as an editor or a shell saved it, into UTF-8 with
// plain line feeds.
func decodeText(data []byte) []byte {
	var from encoding.Encoding
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")), len(data) > 1 && data[0] != 0 && data[1] == 0:
		from = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), len(data) > 1 && data[0] == 0 && data[1] != 0:
		from = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case !utf8.Valid(data):
		from = charmap.Windows1252
	}
	if from != nil {
		// These decoders replace what they cannot read, and never fail.
		data, _ = from.NewDecoder().Bytes(data)
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// maxFileBytes keeps a file, which every scan parses again, from taking
// hundreds of times its size in memory.
const maxFileBytes = 1 << 20

var errTooLarge = errors.New("the file is over 1 MiB, which no settings are")

func parseJSONObject(data []byte) (map[string]any, error) {
	if len(data) > maxFileBytes {
		return nil, errTooLarge
	}
	text := decodeText(data)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the file is empty; write {} for no settings")
	}
	value, err := v2.ParseJSON(text)
	if err != nil {
		return nil, err
	}
	members, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("must hold one JSON object")
	}
	return members, nil
}

// Labels reads a label file, which has one class on each line. It is never nil.
func Labels(data []byte) []string {
	labels := []string{}
	for line := range strings.Lines(strings.TrimRight(string(decodeText(data)), " \t\n")) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels
}
