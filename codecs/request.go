package codecs

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// UseOwnNames replaces Parameters with a copy in which each alias has its
// parameter's own name, so that a hook need know only one spelling.
func (r *Request) UseOwnNames(task string) { r.setArguments(r.arguments(), scopeOf(task, Limits{})) }

// IsParameter reports whether a name or an alias is on a task's allowlist.
func IsParameter(task, name string) bool { return scopeOf(task, Limits{}).allowlist[name] != nil }

// setArguments keeps a parameter's first value in Parameters, and all in sent.
func (r *Request) setArguments(arguments []argument, s *scope) {
	r.Parameters, r.sent = v2.Parameters{}, map[string][]argument{}
	for _, arg := range arguments {
		name := arg.name
		if p := s.allowlist[name]; p != nil && name != p.opposite {
			name = p.name
		}
		if r.Parameters[name] == nil {
			r.Parameters[name] = arg.value
		}
		r.sent[name] = append(r.sent[name], arg)
	}
}

// arguments lists Parameters. One that no hook has changed is listed as it was
// sent, so that a message names the caller's own key and place.
func (r *Request) arguments() []argument {
	var arguments []argument
	for _, arg := range argumentsOf(r.Parameters, "parameters") {
		sent := r.sent[arg.name]
		first := max(0, slices.IndexFunc(sent, func(a argument) bool { return a.value != nil }))
		if len(sent) > 0 && reflect.DeepEqual(sent[first].value, arg.value) {
			arguments = append(arguments, sent...)
		} else {
			arguments = append(arguments, arg)
		}
	}
	return arguments
}

// decodeRequest validates a request's parameters and its API's defaults. It
// reports the unknown keys or, if strict, refuses them.
func (s *scope) decodeRequest(req *Request, strict bool) (requested, defaults values, r *report, err error) {
	r = req.report.clone()
	for _, name := range slices.Sorted(maps.Keys(req.Fields)) {
		r.ignore(name, s)
	}
	requested, unknown, err := s.decode(req.arguments())
	if err != nil {
		return nil, nil, nil, err
	}
	for _, name := range unknown {
		r.ignore(name, s)
	}
	if err := r.refuseIgnored(); strict && err != nil {
		return nil, nil, nil, err
	}
	defaults, _, err = s.decode(argumentsOf(req.Defaults, "the API's defaults"))
	return requested, defaults, r, err
}

func (r *report) clone() *report {
	return &report{ignored: slices.Clone(r.ignored), reasons: slices.Clone(r.reasons), unnamed: r.unnamed, warnings: slices.Clone(r.warnings)}
}

func (r *report) result(task string) *Result {
	return &Result{task: task, Ignored: r.ignored, Warnings: slices.Concat(r.explanations(), r.warnings)}
}

// Outputs is what transformers' pipeline would return, as a list. It has one
// element for each input, except where the pipeline spreads a lone input's
// results over the list, or ranks the inputs.
func (r *Result) Outputs() ([]json.RawMessage, error) {
	output, err := r.pipelineOutput()
	if err != nil {
		return nil, err
	}
	elements, err := output.Strings()
	return convertAll(elements, func(element string) json.RawMessage { return json.RawMessage(element) }), err
}

func (r *Result) pipelineOutput() (v2.Tensor, error) {
	if r.encoding != nil {
		return r.encoding.tensor(pipelineOutput.name)
	}
	b := batch{key: resultKey(r.task), sequences: r.Generations}
	if r.Options.NumReturnSequences > 1 {
		b.perText = r.Options.NumReturnSequences
	}
	return encodePipelineOutput(b)
}

// PromptTokens counts the tokens that the model read, over all the inputs.
func (r *Result) PromptTokens() (total int) {
	for i := 0; i < len(r.Generations); i += max(1, r.Options.NumReturnSequences) {
		total += r.Generations[i].PromptTokens
	}
	if r.encoding != nil {
		for _, count := range r.encoding.promptTokens() {
			total += int(count)
		}
	}
	return total
}
