package codecs

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Request is a call as its caller wrote it: nothing has been checked, and no
// default applied. Every value is of a type that [v2.Parameters] holds. To
// change one, copy it whole, since it also remembers where its parts came from.
type Request struct {
	// Inputs are strings. A task that reads pairs also takes lists of two, and
	// objects such as {"question", "context"} and {"query", "texts"}.
	Inputs []any
	// Lone says that the caller sent one input rather than a list of one. Some
	// pipelines then return one level of nesting fewer.
	Lone bool
	// TokenIDs are prompts in place of Inputs, for a [Detokenizer]. A handler
	// would not see them, so they are not for a model that has one.
	TokenIDs [][]int32
	// Messages is a chat, in place of Inputs.
	Messages []any
	// Parameters go by the allowlist's names. Others are refused, or reported as ignored.
	Parameters v2.Parameters
	// Fields are the members of the body that its API does not define. A handler
	// may take them; any that are left are refused, or reported as ignored.
	Fields v2.Parameters
	// Body is the whole body of POST /, for a model of [TaskCustom].
	Body json.RawMessage

	// Defaults are the API's own. They replace the built-in ones, and yield to
	// generation_config.json and the model's settings. Those that the model's
	// task does not have are skipped.
	Defaults v2.Parameters
	// SkipModelDefaults takes from generation_config.json only the tokens that
	// end a text, must start it or may never appear.
	SkipModelDefaults bool
	// EchoOnly asks for the prompt and its details, and for no new tokens.
	EchoOnly bool
	// ValueAlone says that a handler's value, if there is one, is the whole reply.
	ValueAlone bool
	// SentInputs, unless nil, are the caller's Inputs before a handler changed the
	// request. A reply that repeats its inputs shows these.
	SentInputs []any
	// SentMessages are the same for Messages.
	SentMessages []any

	// Names are the API's words, for messages: from a parameter's own name, or
	// "inputs", to the field that the caller knows it by.
	Names map[string]string

	// sent has each entry of Parameters as it came, in all its places.
	sent map[string][]params.Argument
	// report has what reading the request found.
	report params.Report
	// wantsTokens is set when V2's details output is selected.
	wantsTokens bool
}

// UseOwnNames replaces Parameters with a copy in which each alias has its
// parameter's own name, so that a hook need know only one spelling.
func (r *Request) UseOwnNames(task string) {
	r.setArguments(r.arguments(), params.ScopeOf(task, params.Limits{}))
}

// setArguments keeps a parameter's first value in Parameters, and all in sent.
func (r *Request) setArguments(arguments []params.Argument, s *params.Scope) {
	r.Parameters, r.sent = v2.Parameters{}, map[string][]params.Argument{}
	for _, arg := range arguments {
		name := arg.Name
		if p := s.Allowlist[name]; p != nil && name != p.Opposite {
			name = p.Name
		}
		if r.Parameters[name] == nil {
			r.Parameters[name] = arg.Value
		}
		r.sent[name] = append(r.sent[name], arg)
	}
}

// arguments lists Parameters. One that no hook has changed is listed as it was
// sent, so that a message names the caller's own key and place.
func (r *Request) arguments() []params.Argument {
	var arguments []params.Argument
	for _, arg := range params.ArgumentsOf(r.Parameters, "parameters") {
		sent := r.sent[arg.Name]
		first := max(0, slices.IndexFunc(sent, func(a params.Argument) bool { return a.Value != nil }))
		if len(sent) > 0 && reflect.DeepEqual(sent[first].Value, arg.Value) {
			arguments = append(arguments, sent...)
		} else {
			arguments = append(arguments, arg)
		}
	}
	return arguments
}

// unquoted leaves out of a bad value's error any text that a handler has written.
func (r *Request) unquoted(err error, s *params.Scope) error {
	name, _, _ := strings.Cut(err.Error(), ": ")
	isSent := func(a params.Argument) bool { return reflect.DeepEqual(a.Value, r.Parameters[name]) }
	switch r.Parameters[name].(type) {
	case string, []any, map[string]any:
		if p := s.Allowlist[name]; r.SentInputs != nil && p != nil && !slices.ContainsFunc(r.sent[name], isSent) {
			return v2.Errorf(v2.Invalid, "%s: the model's handler made a value that is too long, or is not %s", name, p.Expectation())
		}
	}
	return err
}

// decodeRequest validates a request's parameters and its API's defaults. It refuses
// the other keys that would change the answer, and reports the rest unless strict.
func decodeRequest(s *params.Scope, req *Request, strict bool) (requested, defaults params.Values, r *params.Report, err error) {
	r = req.report.Clone()
	requested, unknown, err := s.Decode(req.arguments())
	if err != nil {
		return nil, nil, nil, respellField(req.unquoted(err, s), req)
	}
	for _, arg := range slices.Concat(params.ArgumentsOf(req.Fields, ""), unknown) {
		r.Ignore(arg, s)
	}
	if err := r.Refusal(strict); err != nil {
		return nil, nil, nil, reworded{err.Error(), err}
	}
	defaults, _, err = s.Decode(params.ArgumentsOf(req.Defaults, "the API's defaults"))
	return requested, defaults, r, err
}
