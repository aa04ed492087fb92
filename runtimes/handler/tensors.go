package handler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

// bytesPerElement is about what a tensor's element takes as JSON.
const bytesPerElement = 16

// tensorModel shows its hooks tensors as V2's JSON has them.
type tensorModel struct {
	hooked
	maxElements int
}

func (m *tensorModel) Info() runtimes.Info {
	info := m.hooked.Info()
	info.AnyInputs, info.AnyOutputs = m.code.Defines(script.Preprocess), m.code.Defines(script.Postprocess)
	return info
}

func (m *tensorModel) Infer(ctx context.Context, sent *v2.InferRequest) (*v2.InferResponse, error) {
	req, request, err := m.prepare(ctx, sent)
	if err != nil {
		return nil, err
	}
	if !m.code.Defines(script.Postprocess) {
		return m.Model.Infer(ctx, req)
	}
	req.Outputs = m.everyOutput(sent.Outputs)
	reply, err := m.Model.Infer(ctx, req)
	if err != nil {
		return nil, err
	}
	outputs, err := m.describe(reply.Outputs)
	if err != nil {
		return nil, err
	}
	value, err := m.callPostprocess(ctx, outputs, request)
	if err != nil {
		return nil, err
	}
	tensors, err := m.readOutputs(value)
	if err != nil {
		return nil, err
	}
	reply.Outputs, err = selectOutputs(tensors, sent.Outputs)
	return reply, err
}

// prepare returns the request for the model, and the same for postprocess.
func (m *tensorModel) prepare(ctx context.Context, sent *v2.InferRequest) (_ *v2.InferRequest, forHooks any, _ error) {
	req := *sent
	inputs, err := m.describe(req.Inputs)
	if err != nil {
		return nil, nil, err
	}
	request := map[string]any{}
	maps.Copy(request, req.Fields)
	request["inputs"], request["parameters"] = inputs, req.Parameters
	if !m.code.Defines(script.Preprocess) {
		return &req, request, m.code.CheckQueue(ctx)
	}
	request, text, err := m.preprocess(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	if req.Inputs, err = readTensors(request["inputs"]); err != nil {
		return nil, nil, m.misuse(script.Preprocess, "returned bad inputs: %v", err)
	}
	req.Parameters, _ = request["parameters"].(map[string]any)
	req.Fields = remainingFields(req.Fields, request)
	return &req, text, nil
}

// everyOutput shows postprocess the same outputs whatever the caller selects,
// though in the form that it asks for.
func (m *tensorModel) everyOutput(requested []v2.RequestedOutput) []v2.RequestedOutput {
	var all []v2.RequestedOutput
	for _, output := range m.Info().Outputs {
		if i := slices.IndexFunc(requested, func(r v2.RequestedOutput) bool { return r.Name == output.Name }); i >= 0 {
			all = append(all, requested[i])
		} else {
			all = append(all, v2.RequestedOutput{Name: output.Name})
		}
	}
	return all
}

func selectOutputs(tensors []v2.Tensor, requested []v2.RequestedOutput) ([]v2.Tensor, error) {
	if len(requested) == 0 {
		return tensors, nil
	}
	var names []string
	for _, tensor := range tensors {
		names = append(names, tensor.Name)
	}
	var selected []v2.Tensor
	for _, output := range requested {
		i := slices.Index(names, output.Name)
		if i < 0 {
			return nil, v2.Errorf(v2.Invalid, "unknown output %.80q: this model's handler gives %q", output.Name, names)
		}
		selected = append(selected, tensors[i])
	}
	return selected, nil
}

func (m *tensorModel) describe(tensors []v2.Tensor) ([]any, error) {
	described, total := []any{}, 0
	for _, t := range tensors {
		shape, err := t.ResolveShape()
		if err != nil {
			return nil, err
		}
		count, _ := t.Len()
		if total += count; total > m.maxElements {
			return nil, v2.Errorf(v2.TooLarge, "the tensors hold more than the %d elements that a hook may be shown (--max-handler-bytes, at %d bytes each)",
				m.maxElements, bytesPerElement)
		}
		data, err := arrays.Elements(t)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(data, func(element any) bool { text, _ := element.(string); return !utf8.ValidString(text) }) {
			return nil, v2.Errorf(v2.Invalid, "tensor %.80q is not UTF-8, which a hook needs: send it as base64 text", t.Name)
		}
		dimensions := make([]any, len(shape))
		for i, size := range shape {
			dimensions[i] = size
		}
		described = append(described, map[string]any{
			"name": t.Name, "datatype": string(t.Datatype), "shape": dimensions, "data": data, "parameters": t.Parameters,
		})
	}
	return described, nil
}

// readOutputs takes a list of tensors as such, and carries any other value as JSON.
func (m *tensorModel) readOutputs(text json.RawMessage) ([]v2.Tensor, error) {
	value, _ := v2.ParseJSON(text)
	isOther := func(item any) bool {
		object, _ := item.(map[string]any)
		return object["name"] == nil || object["data"] == nil
	}
	if items, _ := value.([]any); len(items) == 0 || slices.ContainsFunc(items, isOther) {
		output, err := tensors.ValueOutput(text)
		return []v2.Tensor{output}, err
	}
	outputs, err := readTensors(value)
	if err != nil {
		return nil, m.misuse(script.Postprocess, "returned bad outputs: %v", err)
	}
	return outputs, nil
}

func readTensors(value any) ([]v2.Tensor, error) {
	items, ok := value.([]any)
	if !ok {
		return nil, errors.New("they must be a list of tensors")
	}
	tensors := make([]v2.Tensor, len(items))
	for i, item := range items {
		object, _ := item.(map[string]any)
		name, _ := object["name"].(string)
		if name == "" {
			return nil, fmt.Errorf("item %d must be a dict with name, datatype and data", i)
		}
		var err error
		if tensors[i], err = readTensor(name, object); err != nil {
			return nil, fmt.Errorf("%.80q: %w", name, err)
		}
	}
	return tensors, nil
}

func readTensor(name string, object map[string]any) (t v2.Tensor, err error) {
	t.Name = name
	datatype, _ := object["datatype"].(string)
	if t.Datatype, err = v2.ParseDatatype(datatype); err != nil {
		return t, err
	}
	parameters, isObject := object["parameters"].(map[string]any)
	if !isObject && object["parameters"] != nil {
		return t, errors.New("parameters must be a dict")
	}
	if len(parameters) > 0 {
		t.Parameters = parameters
	}
	data, hasData := object["data"]
	if !hasData {
		return t, errors.New("it has no data")
	}
	if t.Shape, err = readShape(object["shape"], data); err != nil {
		return t, err
	}
	if t.Data, err = arrays.Data(t.Datatype, flatten(nil, data)); err != nil {
		return t, err
	}
	t.Shape, err = t.ResolveShape()
	return t, err
}

// readShape goes by the nesting of data where a hook gives no shape.
func readShape(given, data any) ([]int64, error) {
	shape := []int64{}
	if given == nil {
		for rows, ok := data.([]any); ok; {
			shape = append(shape, int64(len(rows)))
			if ok = len(rows) > 0; ok {
				rows, ok = rows[0].([]any)
			}
		}
		return shape, nil
	}
	sizes, ok := given.([]any)
	for _, size := range sizes {
		n, isInteger := size.(int64)
		shape, ok = append(shape, n), ok && isInteger
	}
	if !ok {
		return nil, errors.New("shape must be a list of integers")
	}
	return shape, nil
}

func flatten(elements []any, data any) []any {
	rows, ok := data.([]any)
	if !ok {
		return append(elements, data)
	}
	for _, row := range rows {
		elements = flatten(elements, row)
	}
	return elements
}
