package route

import (
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

const maxFormFields, maxFieldBytes = 128, 64 << 10

// ReadForm takes a multipart body, and writes nothing to disk. The field called fileField becomes a
// [codecs.File], and each other a string. One whose name ends in [] is a list, under the name before that.
func ReadForm(r *http.Request, fileField string) (v2.Parameters, error) {
	kind, options, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" || options["boundary"] == "" {
		return nil, codecs.Invalid("the body must be multipart/form-data, as curl -F %s=@NAME sends it", fileField)
	}
	form, parts := v2.Parameters{}, multipart.NewReader(r.Body, options["boundary"])
	for count := 0; ; count++ {
		part, err := parts.NextPart()
		switch {
		case err == io.EOF: //nolint:errorlint // A form that is cut short gives one that is wrapped.
			return form, nil
		case err != nil:
			return nil, badForm(err)
		case count == maxFormFields:
			return nil, codecs.Invalid("the form has more than %d fields", maxFormFields)
		}
		name, isList := strings.CutSuffix(part.FormName(), "[]")
		value, err := readField(part, name, fileField)
		if err != nil {
			return nil, err
		}
		switch earlier, wasList := form[name].([]any); {
		case form[name] != nil && (!isList || !wasList):
			return nil, codecs.Invalid("the form has the field %s twice: send it once", Describe(name))
		case isList:
			form[name] = append(earlier, value)
		default:
			form[name] = value
		}
	}
}

func readField(part *multipart.Part, name, fileField string) (any, error) {
	var source io.Reader = part
	isFile := name == fileField
	if !isFile {
		source = io.LimitReader(part, maxFieldBytes+1)
	}
	switch data, err := io.ReadAll(source); {
	case err != nil:
		return nil, badForm(err)
	case isFile:
		return codecs.File(data), nil
	case len(data) > maxFieldBytes:
		return nil, codecs.Invalid("the form's field %s has more than %d bytes; only the field %q takes a file", Describe(name), maxFieldBytes, fileField)
	default:
		return string(data), nil
	}
}

// badForm keeps the kind of an error from the body itself, such as for its size.
func badForm(err error) error {
	if v2.KindOf(err) != v2.Internal {
		return err
	}
	return codecs.Invalid("the multipart form is malformed or cut short: %.100q", err)
}
