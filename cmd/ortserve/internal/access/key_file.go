package access

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?|\n`)
	comment = regexp.MustCompile(`(^|\s)#.*`)
)

// AddFile accepts the key on each line of a file.
func (k *Keys) AddFile(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	before := len(k.digests)
	for i, line := range lineEnd.Split(text, -1) {
		if strings.ContainsRune(line, 0) {
			return fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
		}
		if key := strings.TrimSpace(comment.ReplaceAllString(line, "")); key != "" {
			if err := k.Add(key); err != nil {
				return fmt.Errorf("%s, line %d: %w", path, i+1, err)
			}
		}
	}
	if len(k.digests) == before {
		return fmt.Errorf("%s holds no key", path)
	}
	return nil
}
