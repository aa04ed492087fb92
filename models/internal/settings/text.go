// Package settings reads MLServer's and Triton's settings, from files and from
// the environment.
package settings

import (
	"errors"
	"strings"

	"github.com/ortserve/ortserve/codecs/textfile"
	v2 "github.com/ortserve/ortserve/v2"
)

// decodeText gives UTF-8 with plain line feeds.
func decodeText(data []byte) (string, error) {
	data, err := textfile.Decode(data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

// maxFileBytes keeps a file, which every scan parses again, from taking
// hundreds of times its size in memory.
const maxFileBytes = 1 << 20

func decodeSettings(data []byte) (string, error) {
	if len(data) > maxFileBytes {
		return "", errors.New("the file is over 1 MiB, which no settings are")
	}
	return decodeText(data)
}

func parseJSONObject(data []byte) (map[string]any, error) {
	text, err := decodeSettings(data)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the file is empty; write {} for no settings")
	}
	value, err := v2.ParseJSON([]byte(text))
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
func Labels(data []byte) ([]string, error) {
	text, err := decodeText(data)
	labels := []string{}
	for line := range strings.Lines(strings.TrimRight(text, " \t\n")) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels, err
}
