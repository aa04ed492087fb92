package ensemble

import (
	"maps"
	"slices"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	contentTypeKey = "content_type"
	ignoredKey     = "ignored_parameters"
	warningsKey    = "warnings"
)

// split parts a request into what the ensemble reads, and what it hands to every step.
func (m *model) split(req *v2.InferRequest) (own, shared v2.InferRequest, _ error) {
	whole, err := m.signature.WithMembers(*req)
	if err != nil {
		return own, shared, err
	}
	own = v2.InferRequest{Inputs: whole.Inputs, Outputs: req.Outputs, Parameters: v2.Parameters{contentTypeKey: req.Parameters[contentTypeKey]}}
	shared = v2.InferRequest{ID: req.ID, Parameters: maps.Clone(req.Parameters), Fields: whole.Fields}
	delete(shared.Parameters, contentTypeKey)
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
