package tensors

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// captionNames hold texts, for a model that embeds those beside images.
var captionNames = []string{"text_inputs", "text_input", "text", "texts"}

func readImages(s *params.Scope, req *v2.InferRequest) (*reader, error) {
	index, err := findText(s, req.Inputs)
	if err != nil || req.Inputs[index].Datatype != v2.Bytes {
		return nil, v2.Errorf(v2.Invalid, `this model takes image files in one BYTES input, as they are or in base64, `+
			`such as {"name": "inputs", "shape": [1], "datatype": "BYTES", "data": ["BASE64"]}`)
	}
	return readAround(s, req, []int{index}, (*reader).addFiles)
}

func (r *reader) addFiles(input v2.Tensor) error {
	place := "input " + quote.Value(input.Name)
	typed, err := r.typed(input)
	if err != nil {
		return err
	}
	if err := r.scope.CheckTextCount(typed.count, codecs.Field(place)); err != nil {
		return err
	}
	value, err := r.inputValue(typed)
	if err != nil {
		return err
	}
	_, isList := value.([]any)
	items := params.AsList(value)
	if input.Name == "args" && len(items) == 2 && r.scope.Allowlist["candidate_labels"] != nil {
		items = params.AsList(readPositional(params.Inputs{}, items, r))
	}
	r.Lone = !isList || input.Name == "args"
	if files, ok := textsInOneArgument(input.Name, items); ok {
		items, r.Lone = files, false
	}
	r.Inputs = codecs.PartsOf(items...)
	if !slices.Contains(captionNames, input.Name) || typed.contentType == convention.Image {
		for i, item := range items {
			if r.Inputs[i], err = params.ReadFile(item); err != nil {
				return v2.Errorf(v2.Invalid, "%s: element %d: %w", place, i, err)
			}
		}
	}
	return r.addAll(input.Parameters, "the parameters of "+place, 0)
}
