package params

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// No file is shorter, though a short path may well be base64.
const leastFileBytes = 24

// IsDataURI reports whether a text stands for a file, even where texts are read too.
func IsDataURI(text string) bool {
	head, _, hasData := strings.Cut(text[:min(len(text), 256)], ",")
	return hasData && strings.HasPrefix(head, "data:") && strings.HasSuffix(head, ";base64")
}

// DataURI is a file as a text, which [ReadFile] takes.
func DataURI(file codecs.File) string {
	kind, _, _ := strings.Cut(http.DetectContentType(file), ";")
	return "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(file)
}

// ReadFile takes a file's bytes, their base64 or a data URI. For audio it also takes an object with samples.
func ReadFile(value any, medium codecs.Medium) (codecs.File, error) {
	if object, isObject := value.(map[string]any); len(object) == 1 && object["b64"] != nil { // As on KServe's V1.
		value = object["b64"]
	} else if isObject && medium == codecs.Audio {
		return readSamples(object)
	}
	text, isText := value.(string)
	switch {
	case !isText:
		return nil, fmt.Errorf("must be an %s file in base64, not %s", medium, quote.Value(value))
	case IsDataURI(text):
		_, text, _ = strings.Cut(text, ",")
	case strings.ContainsRune(text, 0) || !utf8.ValidString(text):
		return codecs.File(text), nil
	}
	file, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(file) < leastFileBytes {
		return nil, fmt.Errorf("%s is not an %s file in base64; the server never fetches a URL or opens a path, so send the file itself", quote.Value(text), medium)
	}
	return file, nil
}
