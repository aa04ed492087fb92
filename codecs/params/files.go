package params

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// No file is shorter, though a short path may well be base64.
const leastFileBytes = 24

const longestPlace = 8192

// imagePlace is a URL or an image's path, which transformers would open.
var imagePlace = regexp.MustCompile(`(?i)^(https?://\S+|\S+\.(jpe?g|png|webp|gif|bmp|tiff?))$`)

// MeansImage reports whether a string stands for an image, even where texts are read too.
func MeansImage(text string) bool {
	start, err := base64.StdEncoding.DecodeString(text[:min(len(text), base64.StdEncoding.EncodedLen(leastFileBytes))])
	isEncoded := err == nil && len(start) == leastFileBytes && strings.HasPrefix(contentType(start), "image/")
	return isEncoded || isDataURI(text) || !utf8.ValidString(text) || len(text) <= longestPlace && imagePlace.MatchString(text)
}

func isDataURI(text string) bool {
	head, _, hasData := strings.Cut(text[:min(len(text), 256)], ",")
	return hasData && strings.HasPrefix(head, "data:") && strings.HasSuffix(head, ";base64")
}

// DataURI is a file as a text, which [ReadFile] takes.
func DataURI(file codecs.File) string {
	return "data:" + contentType(file) + ";base64," + base64.StdEncoding.EncodeToString(file)
}

func contentType(file []byte) string {
	// Browsers do not sniff TIFF, so neither does the library.
	if bytes.HasPrefix(file, []byte("II*\x00")) || bytes.HasPrefix(file, []byte("MM\x00*")) {
		return "image/tiff"
	}
	kind, _, _ := strings.Cut(http.DetectContentType(file), ";")
	return kind
}

// ReadFile takes a file's bytes, their base64 or a data URI. For audio it also takes an object with samples.
func ReadFile(value any, medium codecs.Medium) (codecs.File, error) {
	// KServe's V1 has {"b64": ...}, which its samples put under a name.
	if object, _ := value.(map[string]any); len(object) == 1 && object[string(codecs.Image)] != nil && medium == codecs.Image {
		value = object[string(codecs.Image)]
	}
	if object, isObject := value.(map[string]any); len(object) == 1 && object["b64"] != nil {
		value = object["b64"]
	} else if isObject && medium == codecs.Audio {
		return readSamples(object)
	}
	text, isText := value.(string)
	switch {
	case !isText:
		return nil, fmt.Errorf("must be an %s file in base64, not %s", medium, quote.Value(value))
	case isDataURI(text):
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
