package codecs

import (
	"encoding/base64"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/params"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

func contentTypeOf(parameters v2.Parameters, fallback string) string {
	if name, _ := parameters["content_type"].(string); name != "" {
		return name
	}
	return fallback
}

// countElements checks an input's shape. One-dimensional BYTES go by their
// data, because MLServer never checks and its callers send [1] for any count.
func countElements(input v2.Tensor) (int, error) {
	if input.Datatype != v2.Bytes || len(input.Shape) != 1 || input.Shape[0] < -1 {
		if _, err := input.ResolveShape(); err != nil {
			return 0, err
		}
	}
	return input.Len()
}

func readsFirstOnly(contentType string) bool {
	return contentType == convention.Raw || contentType == convention.JSON
}

// inputValue is what MLServer would pass to the pipeline for this input: a list
// of its elements or, under raw and hg_json, the first alone.
func (r *reader) inputValue(input v2.Tensor) (any, error) {
	elements, err := arrays.Elements(input)
	if err != nil {
		return nil, err
	}
	contentType := contentTypeOf(input.Parameters, r.contentType)
	isSingle := len(elements) > 0 && readsFirstOnly(contentType)
	if isSingle && len(elements) > 1 {
		r.report.Warn("only the first element of input %s was read, as content type %s requires", quote.Value(input.Name), contentType)
		elements = elements[:1]
	}
	for i, element := range elements {
		text, isText := element.(string)
		switch {
		case isText && (contentType == convention.JSON || contentType == convention.JSONList):
			maxValues := max(1, max(params.MaxEmbeddedValues, r.scope.Limits.MaxTexts)/len(elements))
			if elements[i], err = params.ParseEmbeddedJSON(text, maxValues); err != nil {
				return nil, v2.Errorf(v2.Invalid, "input %s has content type %s: element %d: %w", quote.Value(input.Name), contentType, i, err)
			}
		case isText && contentType == convention.Base64:
			// MLServer, too, passes on what is not base64.
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
				elements[i] = string(decoded)
			}
		}
	}
	if isSingle {
		return elements[0], nil
	}
	return elements, nil
}

func convertAll[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
