package tensors

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// inputContentTypes are those that MLServer's Hugging Face runtime decodes an
// input with. It passes over any other, such as hf or pd, which are a request's.
var inputContentTypes = []string{
	convention.String, convention.Base64, convention.Datetime, convention.Array, convention.ArrayList,
	convention.Raw, convention.JSON, convention.JSONList, convention.Conversation, convention.Image,
}

// contentTypeOf is the input's own content type, or else its request's.
func (r *reader) contentTypeOf(input v2.Tensor) (string, error) {
	for _, parameters := range []v2.Parameters{input.Parameters, r.requestParameters} {
		name, _ := parameters[convention.ContentTypeKey].(string)
		if slices.Contains(inputContentTypes, name) {
			return name, nil
		}
		if meant := nearmiss.Of(name, inputContentTypes); meant != "" {
			return "", v2.Errorf(v2.Invalid, "unknown content type %s (did you mean %s?)", quote.Value(name), meant)
		}
	}
	return convention.String, nil
}

// typedInput is an input whose content type and shape have been checked.
type typedInput struct {
	v2.Tensor
	contentType string
	count       int
}

func (r *reader) typed(input v2.Tensor) (typedInput, error) {
	contentType, err := r.contentTypeOf(input)
	if err != nil {
		return typedInput{}, err
	}
	if contentType == convention.Array || contentType == convention.ArrayList {
		if input, err = r.unpacked(input); err != nil {
			return typedInput{}, err
		}
	}
	count, err := countElements(input)
	return typedInput{input, contentType, count}, err
}

// unpacked opens a NumPy array of texts, which MLServer packs into one element.
func (r *reader) unpacked(input v2.Tensor) (v2.Tensor, error) {
	isList := len(input.Shape) == 1 || len(input.Shape) == 2 && input.Shape[1] == 1
	if count, _ := input.Len(); input.Datatype != v2.Bytes || count != 1 || !isList || input.Shape[0] < 2 {
		return input, nil
	}
	if err := r.scope.CheckTextCount(int(input.Shape[0]), codecs.Field("input "+quote.Value(input.Name))); err != nil {
		return input, err
	}
	whole, err := input.Strings()
	return arrays.SplitFixedWidth(input, whole), err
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

// isSingle reports whether the input stands for one value rather than a list.
// Of several elements MLServer would read only the first; here they are a list.
func (in typedInput) isSingle() bool {
	return in.count == 1 && (in.contentType == convention.Raw || in.contentType == convention.JSON)
}

func (in typedInput) holdsJSON() bool {
	return in.contentType == convention.JSON || in.contentType == convention.JSONList || in.contentType == convention.Conversation
}

// inputValue is what MLServer would pass to the pipeline for this input.
func (r *reader) inputValue(input typedInput) (any, error) {
	elements, err := arrays.Elements(input.Tensor)
	if err != nil {
		return nil, err
	}
	for i, element := range elements {
		text, isText := element.(string)
		switch {
		case isText && input.holdsJSON():
			maxValues := max(1, max(params.MaxEmbeddedValues, r.scope.Limits.MaxTexts)/len(elements))
			if elements[i], err = params.ParseEmbeddedJSON(text, maxValues); err != nil {
				return nil, v2.Errorf(v2.Invalid, "input %s has content type %s: element %d: %w", quote.Value(input.Name), input.contentType, i, err)
			}
		case isText && input.contentType == convention.Base64:
			// MLServer, too, passes on what is not base64. Only Go's decoder skips line ends.
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && !strings.ContainsAny(text, "\r\n") {
				elements[i] = string(decoded)
			}
		}
	}
	if input.isSingle() {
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
