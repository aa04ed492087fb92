package tensors

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// textNames pick out the text when a request has several BYTES inputs.
var textNames = []string{"text_inputs", "array_inputs", "args", "inputs", "input", "text_input", "text", "texts", "prompt", "prompts", messagesInput}

// bundleNames hold more parameters, as an object or as JSON text.
var bundleNames = []string{"extra", inferenceKwargs, "generate_kwargs", "tokenize_kwargs", "tokenizer_kwargs", "sampling_parameters", "parameters"}

const (
	inferenceKwargs = "inference_kwargs"
	maxBundleDepth  = 4
)

// reader gathers a request from V2's. Until it is whole, its Lone says that
// MLServer would have passed the pipeline lone texts rather than a list.
type reader struct {
	codecs.Request
	arguments         []codecs.Argument
	scope             *params.Scope
	requestParameters v2.Parameters
	parameterInputs   []string
}

func readTexts(s *params.Scope, req *v2.InferRequest) (*reader, error) {
	textIndex, err := findText(s, req.Inputs)
	if err != nil {
		return nil, err
	}
	return readAround(s, req, []int{textIndex}, (*reader).addTextInput)
}

// readAround gathers the parameters, and leaves the text inputs to addText.
func readAround(s *params.Scope, req *v2.InferRequest, textIndexes []int, addText func(*reader, v2.Tensor) error) (_ *reader, err error) {
	r := reader{scope: s, requestParameters: req.Parameters}
	r.Fields = v2.Parameters{}
	if err := r.addAll(req.Parameters, "parameters", 0); err != nil {
		return nil, err
	}
	for _, field := range params.ArgumentsOf(req.Fields, "") {
		if slices.Contains(bundleNames, field.Name) {
			if err := r.addBundle(field.Value, field.Name, 0); err != nil {
				return nil, err
			}
		} else if !convention.IsProtocolKey(field.Name) {
			r.Fields[field.Name] = field.Value
		}
	}
	for i, input := range req.Inputs {
		if slices.Contains(textIndexes, i) {
			err = addText(&r, input)
		} else {
			err = r.addParameterInput(input)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, output := range req.Outputs {
		r.ignoreAll(output.Parameters)
	}
	return &r, nil
}

// findText picks the BYTES input that is not a parameter.
func findText(s *params.Scope, inputs []v2.Tensor) (int, error) {
	var named, others []int
	for i, input := range inputs {
		switch {
		case slices.Contains(textNames, input.Name) && !takesArgument(s, input.Name):
			named = append(named, i)
		case mayBeText(s, input):
			others = append(others, i)
		}
	}
	candidates := named
	if len(named) == 0 {
		candidates = others
	}
	switch len(candidates) {
	case 0:
		return 0, v2.Errorf(v2.Invalid, `the request has no text: send a BYTES input that is not named after a parameter, `+
			`such as {"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": ["Once upon a time"]}`)
	case 1:
		return candidates[0], nil
	default:
		return 0, v2.Errorf(v2.Invalid, "inputs %s and %s could both be the text: put every text in one input, named text_inputs",
			quote.Value(inputs[candidates[0]].Name), quote.Value(inputs[candidates[1]].Name))
	}
}

func takesArgument(s *params.Scope, name string) bool {
	return s.Allowlist[name] != nil || slices.Contains(bundleNames, name)
}

// textValue is inputValue for an input that holds texts.
func (r *reader) textValue(input v2.Tensor, place string) (any, error) {
	if input.Datatype != v2.Bytes {
		return nil, v2.Errorf(v2.Invalid, "%s has datatype %s, but this model takes text: send it as BYTES", place, input.Datatype)
	}
	typed, err := r.typed(input)
	if err != nil {
		return nil, err
	}
	if typed.contentType == convention.Image || typed.contentType == convention.Conversation {
		return nil, v2.Errorf(v2.Invalid, "%s has content type %s, but this model takes texts, or a chat in an input named %s",
			place, typed.contentType, messagesInput)
	}
	if err := r.scope.CheckTextCount(typed.count, codecs.Field(place)); err != nil {
		return nil, err
	}
	return r.inputValue(typed)
}

func (r *reader) addTextInput(input v2.Tensor) error {
	place := "input " + quote.Value(input.Name)
	value, err := r.textValue(input, place)
	if err != nil {
		return err
	}
	items := params.AsList(value)
	if input.Name == messagesInput || slices.ContainsFunc(items, params.IsChat) {
		if err := r.addChat(items, place); err != nil {
			return err
		}
		return r.addAll(input.Parameters, "the parameters of "+place, 0)
	}
	_, isList := value.([]any)
	r.Lone = !isList || input.Name == "args"
	if texts, ok := textsInOneArgument(input.Name, items); ok {
		items, r.Lone = texts, false
	}
	if err := r.scope.CheckTextCount(len(items), codecs.Field(place)); err != nil {
		return err
	}
	r.Inputs = make([]codecs.Part, len(items))
	for i, item := range items {
		if _, ok := item.(string); !ok {
			return v2.Errorf(v2.Invalid, "%s: element %d must be a JSON string, not %s", place, i, quote.Value(item))
		}
		text, err := params.DecodeString(item)
		if err != nil {
			return v2.Errorf(v2.Invalid, "%s: element %d: %w", place, i, err)
		}
		r.Inputs[i] = codecs.Text(text)
	}
	return r.addAll(input.Parameters, "the parameters of "+place, 0)
}

// textsInOneArgument finds a list of texts that is the only element of args,
// which MLServer hands to the pipeline as it does array_inputs.
func textsInOneArgument(name string, items []any) ([]any, bool) {
	if name != "args" || len(items) != 1 {
		return nil, false
	}
	texts, isList := items[0].([]any)
	return texts, isList && !slices.ContainsFunc(texts, func(item any) bool { return !params.IsText(item) })
}

func (r *reader) addParameterInput(input v2.Tensor) error {
	typed, err := r.typed(input)
	if err != nil {
		return err
	}
	r.ignoreAll(input.Parameters)
	if !takesArgument(r.scope, input.Name) && !r.scope.Refuses(input.Name) {
		r.add(codecs.Argument{Name: input.Name, Place: "the inputs"})
		return nil
	}
	if slices.Contains(r.parameterInputs, input.Name) {
		return v2.Errorf(v2.Invalid, "input %q appears twice: send it once", input.Name)
	}
	r.parameterInputs = append(r.parameterInputs, input.Name)
	if limit := max(params.MaxTokenIDs, r.scope.Limits.MaxStopStrings); typed.count > limit {
		return v2.Errorf(v2.Invalid, "input %q has %d elements, and a parameter may have %d", input.Name, typed.count, limit)
	}
	value, err := r.inputValue(typed)
	if err != nil {
		return err
	}
	keepsList := r.scope.Allowlist[input.Name] != nil && r.scope.Allowlist[input.Name].KeepsList
	if items, ok := value.([]any); ok && typed.count == 1 && !keepsList && !typed.isSingle() {
		value = items[0]
	}
	if slices.Contains(bundleNames, input.Name) {
		return r.addBundle(value, fmt.Sprintf("input %q", input.Name), 0)
	}
	r.add(codecs.Argument{Name: input.Name, Value: value, Place: "the inputs"})
	return nil
}

func (r *reader) addAll(parameters map[string]any, place string, depth int) error {
	for _, arg := range params.ArgumentsOf(parameters, place) {
		if !slices.Contains(bundleNames, arg.Name) || depth == maxBundleDepth {
			r.add(arg)
		} else if err := r.addBundle(arg.Value, place+"."+arg.Name, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addBundle(bundle any, place string, depth int) error {
	parameters, err := openBundle(bundle, place)
	if err != nil {
		return err
	}
	return r.addAll(parameters, place, depth)
}

func openBundle(bundle any, place string) (map[string]any, error) {
	if text, ok := bundle.(string); ok {
		if strings.TrimSpace(text) == "" {
			return nil, nil
		}
		var err error
		if bundle, err = params.ParseEmbeddedJSON(text, params.MaxEmbeddedValues); err != nil {
			return nil, v2.Errorf(v2.Invalid, "%s must be an object of parameters or its JSON text: %w", place, err)
		}
	}
	parameters, isObject := params.AsObject(bundle)
	if !isObject && bundle != nil {
		return nil, v2.Errorf(v2.Invalid, "%s must be an object of parameters or its JSON text, not %s", place, quote.Value(bundle))
	}
	return parameters, nil
}

func (r *reader) add(arg codecs.Argument) {
	if !convention.IsProtocolKey(arg.Name) {
		r.arguments = append(r.arguments, arg)
	}
}

// ignoreAll is for keys that are in none of the places for parameters.
func (r *reader) ignoreAll(parameters v2.Parameters) {
	for _, arg := range params.ArgumentsOf(parameters, "") {
		if !convention.IsProtocolKey(arg.Name) {
			r.Strays = append(r.Strays, arg)
		}
	}
}
