package ensemble

import (
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	contentTypeKey = "content_type"
	ignoredKey     = "ignored_parameters"
	warningsKey    = "warnings"
)

// split parts a request into what the ensemble reads, and what it hands to every step.
func (m *model) split(req *v2.InferRequest) (own, shared v2.InferRequest, _ error) {
	own = v2.InferRequest{Inputs: slices.Clone(req.Inputs), Outputs: req.Outputs, Parameters: v2.Parameters{contentTypeKey: req.Parameters[contentTypeKey]}}
	shared = v2.InferRequest{ID: req.ID, Parameters: maps.Clone(req.Parameters), Fields: maps.Clone(req.Fields)}
	delete(shared.Parameters, contentTypeKey)
	// In Triton's generate, a member of the body is the input of that name.
	for _, input := range m.info.Inputs {
		value := req.Fields[input.Name]
		if value == nil {
			continue
		}
		elements := params.AsList(value)
		data, err := arrays.Data(input.Datatype, elements)
		if err != nil {
			return own, shared, v2.Errorf(v2.Invalid, "input %q: %w", input.Name, err)
		}
		own.Inputs = append(own.Inputs, v2.Tensor{Name: input.Name, Datatype: input.Datatype, Shape: []int64{int64(len(elements))}, Data: data})
		delete(shared.Fields, input.Name)
	}
	// It sends every input flat, to be the only row.
	for i, input := range own.Inputs {
		if declared, found := tensorNamed(m.info.Inputs, input.Name); found && len(input.Shape) == 1 && (input.Shape[0] == 1 || i >= len(req.Inputs)) {
			own.Inputs[i].Shape, _ = portOf(m.info, declared).reshape(input.Shape, port{})
		}
	}
	return own, shared, nil
}

// joinReports adds the parameters of the steps' replies to the ensemble's own.
// A parameter of the request counts as ignored only if every step ignored it.
func joinReports(own v2.Parameters, steps []v2.Parameters) v2.Parameters {
	joined := v2.Parameters{}
	var ignored, warnings []string
	for i, report := range steps {
		maps.Copy(joined, report)
		if names := listIn(report, ignoredKey, ","); i == 0 {
			ignored = names
		} else {
			ignored = slices.DeleteFunc(ignored, func(name string) bool { return !slices.Contains(names, name) })
		}
		warnings = append(warnings, listIn(report, warningsKey, "; ")...)
	}
	joined[ignoredKey] = strings.Join(append(ignored, listIn(own, ignoredKey, ",")...), ",")
	joined[warningsKey] = strings.Join(warnings, "; ")
	if maps.DeleteFunc(joined, func(_ string, value any) bool { return value == "" }); len(joined) == 0 {
		return nil
	}
	return joined
}

func listIn(report v2.Parameters, key, separator string) []string {
	if text, _ := report[key].(string); text != "" {
		return strings.Split(text, separator)
	}
	return nil
}
