package arrays

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/nearmiss"
	v2 "github.com/ortserve/ortserve/v2"
)

var contentTypes = []string{
	convention.Array, convention.Pandas, convention.PandasJSON, convention.String, convention.Base64, convention.Datetime,
}

// IsContentType reports whether a [Signature] knows the content type.
func IsContentType(name string) bool { return slices.Contains(contentTypes, name) }

// CheckContentType fails if tensors of the datatype cannot have the content type.
func CheckContentType(name string, datatype v2.Datatype) error {
	if isBytesContent(name) && datatype != v2.Bytes {
		return fmt.Errorf("content_type %s is for BYTES, not %s", name, datatype)
	}
	return nil
}

// checkSpelling fails for a slip. Any other unknown content type has no effect, as in MLServer.
func checkSpelling(name string) error {
	if name == "" || IsContentType(name) {
		return nil
	}
	if meant := nearmiss.Of(name, contentTypes); meant != "" {
		return fmt.Errorf("there is no content_type %q (did you mean %s?)", name, meant)
	}
	return nil
}

func isBytesContent(name string) bool {
	return name == convention.String || name == convention.Base64 || name == convention.Datetime
}

func decodeContent(t v2.Tensor, contentType string) (v2.Tensor, error) {
	if err := CheckContentType(contentType, t.Datatype); err != nil {
		return t, fmt.Errorf("input %.80q: %w", t.Name, err)
	}
	if t.Datatype != v2.Bytes || contentType == "" || contentType == convention.Pandas {
		return t, nil
	}
	elements, err := t.Strings()
	if err != nil {
		return t, err
	}
	if contentType == convention.Array {
		return SplitFixedWidth(t, elements), nil
	}
	if contentType == convention.PandasJSON {
		return decodeCells(t.Name, elements)
	}
	// MLServer reads these as plain lists, so its callers fill in one
	// dimension loosely: with 1, or with the length of the text.
	if len(t.Shape) == 1 {
		t.Shape = []int64{int64(len(elements))}
	}
	if contentType != convention.Base64 {
		if err := checkElements(elements, contentType); err != nil {
			return t, fmt.Errorf("input %.80q: %w", t.Name, err)
		}
		return t, nil
	}
	for i, element := range elements {
		// As in MLServer, what is not base64 is taken to be decoded already.
		if decoded, err := base64.StdEncoding.DecodeString(element); err == nil && !strings.ContainsAny(element, "\r\n") {
			elements[i] = string(decoded)
		}
	}
	return v2.NewBytesTensor(t.Name, t.Shape, elements), nil
}

// SplitFixedWidth reads a NumPy bytes array, which MLServer sends as one
// element: all the items, each padded with NUL to the same width.
func SplitFixedWidth(t v2.Tensor, elements []string) v2.Tensor {
	if len(elements) != 1 {
		return t
	}
	whole, count := elements[0], 1
	for _, dim := range t.Shape {
		if dim < 1 || dim > int64(len(whole)/count) {
			return t
		}
		count *= int(dim)
	}
	if count == 1 || len(whole)%count != 0 {
		return t
	}
	items, width := make([]string, count), len(whole)/count
	for i := range items {
		items[i] = strings.TrimRight(whole[i*width:][:width], "\x00")
	}
	return v2.NewBytesTensor(t.Name, t.Shape, items)
}

// encodeContent applies and names an output's content type. With none asked
// for, it is the one that MLServer's clients can decode the output with.
func encodeContent(t v2.Tensor, contentType string) (v2.Tensor, error) {
	if t.Datatype != v2.Bytes {
		return withContentType(t, convention.Array), nil
	}
	elements, err := t.Strings()
	if err != nil {
		return t, err
	}
	if !isBytesContent(contentType) {
		if checkElements(elements, convention.String) != nil {
			return t, nil //nolint:nilerr // Bytes that are not text have no content type.
		}
		return withContentType(t, convention.String), nil
	}
	if err := checkElements(elements, contentType); err != nil {
		return t, v2.Errorf(v2.Invalid, "output %q: %w", t.Name, err)
	}
	if contentType == convention.Base64 {
		for i, element := range elements {
			elements[i] = base64.StdEncoding.EncodeToString([]byte(element))
		}
		t.Data = v2.NewBytesTensor("", nil, elements).Data
	}
	return withContentType(t, contentType), nil
}

func withContentType(t v2.Tensor, contentType string) v2.Tensor {
	if t.Parameters == nil {
		t.Parameters = v2.Parameters{}
	}
	t.Parameters[convention.ContentTypeKey] = contentType
	return t
}

func checkElements(elements []string, contentType string) error {
	for i, element := range elements {
		switch {
		case contentType == convention.String && !utf8.ValidString(element):
			return fmt.Errorf("element %d is not UTF-8, as content_type str needs; use base64 for other bytes", i)
		case contentType == convention.Datetime && !isISO8601(element):
			return fmt.Errorf("element %d, %.40q, is not an ISO 8601 date or time such as 2024-03-01T12:30:00+01:00", i, element)
		}
	}
	return nil
}

// iso8601 is what Python's datetime.fromisoformat reads: a calendar or week
// date, and then perhaps any separator, a time and an offset.
var iso8601 = func() *regexp.Regexp {
	const (
		date  = `(\d{4}-\d\d-\d\d|\d{8})|\d{4}-?W(?:0[1-9]|[1-4]\d|5[0-3])(?:-?[1-7])?`
		clock = `(?:[01]\d|2[0-3])(?::?[0-5]\d(?::?[0-5]\d(?:[.,]\d+)?)?)?`
	)
	return regexp.MustCompile(`^(?:` + date + `)(?:\D` + clock + `(?:Z|[+-]` + clock + `)?)?$`)
}()

func isISO8601(text string) bool {
	match := iso8601.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	calendarDate := strings.ReplaceAll(match[1], "-", "")
	_, err := time.Parse("20060102", calendarDate)
	return calendarDate == "" || err == nil
}
