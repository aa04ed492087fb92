package openai

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// call is one request on its way from a body to a reply.
type call struct {
	ctx   context.Context
	out   Output
	model codecs.TextModel
	info  codecs.TextInfo
	// serverVersion may be empty.
	serverVersion string
	// body loses each member as it is read.
	body v2.Parameters

	request codecs.Request
}

func newCall(ctx context.Context, model codecs.TextModel, body v2.Parameters, out Output) *call {
	return &call{
		ctx: ctx, out: out, model: model, info: model.TextInfo(), body: body,
		request: codecs.Request{Parameters: v2.Parameters{}, Fields: v2.Parameters{}, Names: codecs.Names{}},
	}
}

// unsupported options would change the answer, so to report them is not enough.
var unsupported = map[string]string{
	"suffix":                "this server does not insert text; put the model's own infilling tokens in the prompt",
	"audio":                 "this server makes only text",
	"functions":             "this older form is not supported; use tools",
	"function_call":         "this older form is not supported; use tool_choice",
	"web_search_options":    "this server does not search the web",
	"moderation":            "this server moderates nothing; a handler can",
	"chat_template":         "a request cannot bring a template; put a chat_template.jinja in the model's folder",
	"details":               "this API has no place for it; use logprobs",
	"top_n_tokens":          "this API has no place for it; use logprobs",
	"decoder_input_details": "this API has no place for it; use logprobs with echo",
}

// takeRest passes on the members that no route has read: the allowlist's as
// parameters, and the others for a handler to take or the reply to report.
func (c *call) takeRest() error {
	allowlist := params.ScopeOf(c.info.Task, codecs.Limits{}).Allowlist
	for _, name := range slices.Sorted(maps.Keys(c.body)) {
		switch value := c.body[name]; {
		case value == nil, unsupported[name] != "" && (value == "" || value == false):
		case unsupported[name] != "":
			return codecs.Refuse(name, "%s", unsupported[name])
		case c.request.Parameters[name] != nil:
			return codecs.Refuse(name, "another field of the request sets this too; send one of them")
		case allowlist[name] != nil:
			c.request.Parameters[name] = value
			delete(c.request.Names, name)
		default:
			c.request.Fields[name] = value
		}
	}
	return nil
}

// takeTexts reads a string or a list of them. Only a handler can do without.
func (c *call) takeTexts(name string) error {
	c.request.Names["inputs"] = name
	value := route.Take(c.body, name)
	texts, isList := value.([]any)
	switch {
	case value == nil && c.info.HasHandler:
		return nil
	case value == nil, isList && len(texts) == 0:
		return codecs.Refuse(name, "send a string or a list of strings")
	case !isList:
		texts = []any{value}
	}
	for _, text := range texts {
		switch text.(type) {
		case string:
		case int64, []any:
			return codecs.Refuse(name, "holds both texts and token ids; send one or the other")
		default:
			return codecs.Refuse(name, "must be a string or a list of strings, but holds %s", route.Describe(text))
		}
	}
	c.request.Inputs, c.request.Lone = codecs.PartsOf(texts...), !isList
	return nil
}
