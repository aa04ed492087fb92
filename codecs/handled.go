package codecs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// SetValue makes value the reply, and rewrites what the routes with a fixed
// shape read, so that none of them shows what a handler has removed.
//
// A list with an item for each generation gives their texts, and any other
// value is the text of them all. A string is a text as it is, and so is an
// object's generated_text; all else is written as JSON. A generation whose text
// changes loses its tokens. Embeddings are dropped unless value lists them.
func (r *Result) SetValue(value json.RawMessage) {
	r.Value, r.RunnersUp = value, nil
	items := splitValue(value, len(r.Generations))
	for i := range r.Generations {
		item := value
		if items != nil {
			item = items[i]
		}
		if text := textOf(item, resultKey(r.task)); text != r.Generations[i].Text {
			r.Generations[i].Text, r.Generations[i].Tokens = text, nil
		}
	}
	var vectors [][]float32
	if len(r.Embeddings) == 0 || json.Unmarshal(value, &vectors) != nil || len(vectors) != len(r.Embeddings) {
		r.Embeddings = nil
	}
	for i := range r.Embeddings {
		r.Embeddings[i].Vector = vectors[i]
	}
}

// splitValue also takes a list for each input, as Outputs nests several
// sequences. It returns nil unless there are count items.
func splitValue(value json.RawMessage, count int) []json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil && len(items) == count {
		return items
	}
	var groups [][]json.RawMessage
	if json.Unmarshal(value, &groups) == nil && len(slices.Concat(groups...)) == count {
		return slices.Concat(groups...)
	}
	return nil
}

func textOf(item json.RawMessage, key string) string {
	parsed, _ := v2.ParseJSON(item)
	if object, ok := parsed.(map[string]any); ok {
		parsed = object[key]
	}
	if text, ok := parsed.(string); ok {
		return text
	}
	return string(item)
}

// OutputsByInput is Outputs with no lone input's results spread over the list.
// It is for a request that is not Lone, and has so many inputs.
func (r *Result) OutputsByInput(inputs int) (json.RawMessage, error) {
	outputs, err := r.Outputs()
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal(outputs)
	isSpread := r.task == TaskFillMask || r.task == TaskQuestionAnswering && len(outputs) != 1
	if inputs == 1 && isSpread {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	return list, err
}

// ValueOutput is the V2 output that carries a handler's value. It spreads a list
// over its elements, as MLServer does.
func ValueOutput(value json.RawMessage) (v2.Tensor, error) {
	var elements []json.RawMessage
	if json.Unmarshal(value, &elements) != nil || elements == nil {
		elements = []json.RawMessage{value}
	}
	tensor, err := jsonList(elements)
	if err != nil {
		return tensor, fmt.Errorf("encoding the handler's value: %w", err)
	}
	tensor.Name, tensor.Parameters = pipelineOutput.name, pipelineOutput.parameters()
	return tensor, nil
}

// valueReply has the value in place of the pipeline's output. A model that
// generates keeps its other outputs, which SetValue has rewritten.
func valueReply(result *Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	value, err := ValueOutput(result.Value)
	if err != nil {
		return nil, err
	}
	if len(result.Generations) == 0 {
		return onlyValue(value, result, requested)
	}
	e, err := newEncoder(result.task, false, result, requested)
	if err != nil {
		return nil, err
	}
	reply, err := e.reply(result.Generations)
	if err != nil {
		return nil, err
	}
	for i, output := range reply.Outputs {
		if output.Name == value.Name {
			reply.Outputs[i] = value
		}
	}
	return reply, nil
}

func onlyValue(value v2.Tensor, result *Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	reply := &v2.InferResponse{Parameters: result.replyParameters()}
	if len(requested) == 0 {
		reply.Outputs = []v2.Tensor{value}
	}
	for _, output := range requested {
		switch output.Name {
		case value.Name:
			reply.Outputs = append(reply.Outputs, value)
		case "text_output": // The generate extension's.
			item := result.Value
			if items := splitValue(item, 1); items != nil {
				item = items[0]
			}
			reply.Outputs = append(reply.Outputs, v2.NewBytesTensor(output.Name, []int64{1}, []string{textOf(item, resultKey(""))}))
		default:
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model's handler gives %s", quote.Value(output.Name), value.Name)
		}
	}
	return reply, nil
}

// forHooks turns into fields the inputs that are neither the text nor a
// parameter, since gRPC has no other way to send a field.
func (s *scope) forHooks(req *v2.InferRequest, inputs textInputs) (*v2.InferRequest, error) {
	isKnown := func(input v2.Tensor) bool {
		name := input.Name
		return s.takesArgument(name) || convention.IsProtocolKey(name) || slices.Contains(textNames, name) || name != "" && (name == inputs.partner || name == inputs.main)
	}
	text, err := s.findText(req.Inputs)
	if err != nil {
		text = -1
	}
	split := *req
	split.Inputs, split.Fields = nil, v2.Parameters{}
	maps.Copy(split.Fields, req.Fields)
	for i, input := range req.Inputs {
		if i == text || isKnown(input) {
			split.Inputs = append(split.Inputs, input)
		} else if split.Fields[input.Name], err = s.memberValue(input, req.Parameters); err != nil {
			return nil, err
		}
	}
	return &split, nil
}

// bodyNames are V2's usual names for what an EndpointHandler calls inputs.
var bodyNames = []string{"text_inputs", "text_input", "array_inputs", "args"}

// readCustom makes a member of the body of each input.
func readCustom(req *v2.InferRequest, limits Limits) (*Request, error) {
	s := &scope{limits: limits.withDefaults()}
	request := &Request{Parameters: v2.Parameters{}, Fields: v2.Parameters{}}
	maps.Copy(request.Fields, req.Fields)
	for name, value := range req.Parameters {
		if !convention.IsProtocolKey(name) {
			request.Parameters[name] = value
		}
	}
	for _, input := range req.Inputs {
		name := input.Name
		if slices.Contains(bodyNames, name) {
			name = "inputs"
		}
		if _, isTaken := request.Fields[name]; isTaken || name == "parameters" && len(request.Parameters) > 0 {
			return nil, v2.Errorf(v2.Invalid, "the request gives %s twice: send it once", quote.Value(name))
		}
		var err error
		if request.Fields[name], err = s.memberValue(input, req.Parameters); err != nil {
			return nil, err
		}
	}
	return request, nil
}

// maxMemberElements bounds an input that becomes JSON values, which take far
// more memory than its bytes.
const maxMemberElements = 1 << 22

// memberValue is an input's one element, or else lists nested as its shape says.
func (s *scope) memberValue(input v2.Tensor, requestParameters v2.Parameters) (any, error) {
	count, err := countElements(input)
	if err != nil {
		return nil, err
	}
	if count > maxMemberElements {
		return nil, v2.Errorf(v2.Invalid, "input %s has %d elements, and a handler takes at most %d", quote.Value(input.Name), count, maxMemberElements)
	}
	r := reader{scope: s, contentType: contentTypeOf(requestParameters, "")}
	value, err := r.inputValue(input)
	if err != nil {
		return nil, err
	}
	contentType := contentTypeOf(input.Parameters, r.contentType)
	elements := asList(value)
	if slices.ContainsFunc(elements, func(element any) bool { text, _ := element.(string); return !utf8.ValidString(text) }) {
		return nil, v2.Errorf(v2.Invalid, "input %s is not UTF-8, which a handler needs: send it as base64 text", quote.Value(input.Name))
	}
	shape, err := input.ResolveShape()
	switch isColumn := input.Datatype == v2.Bytes && len(shape) == 2 && shape[1] == 1; {
	case count == 0, readsFirstOnly(contentType), contentType == convention.JSONList:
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
