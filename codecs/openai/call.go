package openai

import (
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

// call has the readers that OpenAI's routes share.
type call struct{ *apicall.Call }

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

// takeTexts reads a string or a list of them. Only a handler can do without.
func (c *call) takeTexts(name string) error {
	c.Request.Names["inputs"] = name
	value := route.Take(c.Body, name)
	texts, isList := value.([]any)
	switch {
	case value == nil && c.Info.HasHandler:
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
	c.Request.Inputs, c.Request.Lone = codecs.PartsOf(texts...), !isList
	return nil
}
