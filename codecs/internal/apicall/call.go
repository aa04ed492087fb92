// Package apicall has what OpenAI's and Anthropic's routes share: a body that
// names its model and has parameters at its top level, and a reply that is
// whole or a stream of events.
package apicall

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Call is one request on its way from a body to a reply.
type Call struct {
	Ctx   context.Context
	Out   Output
	Model codecs.TextModel
	Info  codecs.TextInfo
	// ServerVersion may be empty.
	ServerVersion string
	// Body loses each member as it is read.
	Body v2.Parameters

	Request codecs.Request
	// refusal is the first that a [Node] made.
	refusal error
}

// TemplateMembers are printed by a chat template, so they are read as trees.
var TemplateMembers = []string{"tools", "documents", "chat_template_kwargs"}

// Output takes a reply, either whole or as events. Each is a value to encode as
// JSON, and comes with the result as far as it is known.
type Output interface {
	Whole(result *codecs.Result, reply any) error
	Event(result *codecs.Result, event any) error
}

// New is for a model that is already chosen, and fits the call.
func New(ctx context.Context, model codecs.TextModel, body v2.Parameters, out Output) *Call {
	return &Call{
		Ctx: ctx, Out: out, Model: model, Info: model.TextInfo(), Body: body,
		Request: codecs.Request{Parameters: v2.Parameters{}, Fields: v2.Parameters{}, Names: codecs.Names{}},
	}
}

// DefaultToSampling gives the request the [SamplingDefaults].
func (c *Call) DefaultToSampling(maxTokens int) { c.Request.Defaults = SamplingDefaults(maxTokens) }

// SamplingDefaults are those that OpenAI and Anthropic have in common.
func SamplingDefaults(maxTokens int) v2.Parameters {
	return v2.Parameters{
		"do_sample": true, "top_k": int64(0), "max_new_tokens": int64(maxTokens),
		"return_full_text": false, "include_stop_str_in_output": false,
	}
}

// TakeRest passes on the members that no route has read: the allowlist's as
// parameters, and the others for a handler to take or the reply to report.
// unsupported has the reason to refuse each member that would change the answer.
func (c *Call) TakeRest(unsupported map[string]string) error {
	if c.refusal != nil {
		return c.refusal
	}
	allowlist := params.ScopeOf(c.Info.Task, codecs.Limits{}).Allowlist
	for _, name := range slices.Sorted(maps.Keys(c.Body)) {
		switch value := c.Body[name]; {
		case value == nil, unsupported[name] != "" && (value == "" || value == false):
		case unsupported[name] != "":
			return codecs.Refuse(name, "%s", unsupported[name])
		case c.Request.Parameters[name] != nil:
			return codecs.Refuse(name, "another field of the request sets this too; send one of them")
		case allowlist[name] != nil:
			c.Request.Parameters[name] = value
			delete(c.Request.Names, name)
		default:
			c.Request.Fields[name] = value
		}
	}
	return nil
}
