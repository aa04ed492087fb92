package tensors

import (
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// forHooks turns into fields the inputs that are neither the text nor a
// parameter, since gRPC has no other way to send a field.
func forHooks(s *params.Scope, req *v2.InferRequest, task string) (*v2.InferRequest, error) {
	inputs := params.InputsOf(task)
	isKnown := func(input v2.Tensor) bool {
		name := input.Name
		return takesArgument(s, name) || convention.IsProtocolKey(name) || slices.Contains(textNames, name) || name != "" && (name == inputs.Partner || name == inputs.Main)
	}
	text, err := findInput(s, task, req.Inputs)
	if err != nil {
		text = -1
	}
	split := *req
	split.Inputs, split.Fields = nil, v2.Parameters{}
	maps.Copy(split.Fields, req.Fields)
	for i, input := range req.Inputs {
		if i == text || isKnown(input) {
			split.Inputs = append(split.Inputs, input)
		} else if split.Fields[input.Name], err = memberValue(s, input, req.Parameters); err != nil {
			return nil, err
		}
	}
	return &split, nil
}

// bodyNames are V2's usual names for what an EndpointHandler calls inputs.
var bodyNames = []string{"text_inputs", "text_input", "array_inputs", "args"}

// readCustom makes a member of the body of each input.
func readCustom(req *v2.InferRequest, limits codecs.Limits) (_ *codecs.Request, err error) {
	s := params.ScopeOf(codecs.TaskCustom, limits)
	request := &codecs.Request{Fields: v2.Parameters{}}
	maps.Copy(request.Fields, req.Fields)
	places := []map[string]any{req.Parameters}
	for _, input := range req.Inputs {
		name := input.Name
		if slices.Contains(bodyNames, name) {
			name = "inputs"
		}
		if _, isTaken := request.Fields[name]; isTaken {
			return nil, givenTwice(name)
		}
		if request.Fields[name], err = memberValue(s, input, req.Parameters); err != nil {
			return nil, err
		}
		if name == "inputs" {
			places = append(places, input.Parameters)
		}
	}
	for _, bundle := range []any{request.Fields[inferenceKwargs], req.Parameters[inferenceKwargs]} {
		kwargs, err := openBundle(bundle, inferenceKwargs)
		if err != nil {
			return nil, err
		}
		places = append(places, kwargs)
	}
	if request.Parameters, err = joinParameters(places); err != nil {
		return nil, err
	}
	if _, isTaken := request.Fields["parameters"]; isTaken && len(request.Parameters) > 0 {
		return nil, givenTwice("parameters")
	}
	return request, nil
}

// joinParameters makes the one object in which an EndpointHandler looks for parameters.
func joinParameters(places []map[string]any) (v2.Parameters, error) {
	joined := v2.Parameters{}
	for _, place := range places {
		for _, name := range slices.Sorted(maps.Keys(place)) {
			if earlier, isTaken := joined[name]; isTaken && !reflect.DeepEqual(earlier, place[name]) {
				return nil, givenTwice(name)
			}
			if !convention.IsProtocolKey(name) && name != inferenceKwargs {
				joined[name] = place[name]
			}
		}
	}
	return joined, nil
}

func givenTwice(name string) error {
	return v2.Errorf(v2.Invalid, "the request gives %s twice: send it once", quote.Value(name))
}

// maxMemberElements bounds an input that becomes JSON values, which take far
// more memory than its bytes.
const maxMemberElements = 1 << 22

// memberValue is an input's one element, or else lists nested as its shape says.
func memberValue(s *params.Scope, input v2.Tensor, requestParameters v2.Parameters) (any, error) {
	r := reader{scope: s, requestParameters: requestParameters}
	typed, err := r.typed(input)
	if err != nil {
		return nil, err
	}
	count := typed.count
	if count > maxMemberElements {
		return nil, v2.Errorf(v2.Invalid, "input %s has %d elements, and a handler takes at most %d", quote.Value(input.Name), count, maxMemberElements)
	}
	value, err := r.inputValue(typed)
	if err != nil {
		return nil, err
	}
	elements := params.AsList(value)
	if slices.ContainsFunc(elements, func(element any) bool { text, _ := element.(string); return !utf8.ValidString(text) }) {
		return nil, v2.Errorf(v2.Invalid, "input %s is not UTF-8, which a handler needs: send it as base64 text", quote.Value(input.Name))
	}
	shape, err := typed.ResolveShape()
	switch isColumn := input.Datatype == v2.Bytes && len(shape) == 2 && shape[1] == 1; {
	case count == 0, typed.isSingle(), typed.holdsJSON():
		return value, nil
	case err != nil, len(shape) <= 1, isColumn: // MLServer's codecs send texts as a column.
		if count == 1 {
			return elements[0], nil
		}
		return elements, nil
	}
	for _, size := range slices.Backward(shape[1:]) {
		elements = convertAll(slices.Collect(slices.Chunk(elements, int(size))), func(row []any) any { return row })
	}
	return elements, nil
}
