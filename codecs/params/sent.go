package params

import (
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// SetArguments keeps each parameter's first value in req.Parameters, under its own
// name so that a hook need know only one spelling, and all in req.Sent.
func (s *Scope) SetArguments(req *codecs.Request, arguments []codecs.Argument) {
	req.Parameters, req.Sent = v2.Parameters{}, map[string][]codecs.Argument{}
	for _, arg := range arguments {
		name := arg.Name
		if p := s.Allowlist[name]; p != nil && name != p.Opposite {
			name = p.Name
		}
		if req.Parameters[name] == nil {
			req.Parameters[name] = arg.Value
		}
		req.Sent[name] = append(req.Sent[name], arg)
	}
}

// Arguments lists req.Parameters. One that no hook has changed is listed as it
// was sent, so that a message names the caller's own key and place.
func Arguments(req *codecs.Request) []codecs.Argument {
	var arguments []codecs.Argument
	for _, arg := range ArgumentsOf(req.Parameters, "parameters") {
		sent := req.Sent[arg.Name]
		first := max(0, slices.IndexFunc(sent, func(a codecs.Argument) bool { return a.Value != nil }))
		if len(sent) > 0 && reflect.DeepEqual(sent[first].Value, arg.Value) {
			arguments = append(arguments, sent...)
		} else {
			arguments = append(arguments, arg)
		}
	}
	return arguments
}
