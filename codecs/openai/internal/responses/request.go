package responses

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// Trees are the members that are read as nodes.
var Trees = slices.Concat(apicall.TemplateMembers,
	[]string{"input", "tool_choice", "text", "reasoning", "include", "stream_options", "context_management", "prompt_cache_options"})

const sendItAll = "send the whole conversation in input, with each earlier response's output after the items that it answered"

// unsupported members would change the answer, so to report them is not enough.
var unsupported = map[string]string{
	"previous_response_id": "this server keeps no responses; " + sendItAll,
	"conversation":         "this server keeps no conversations; " + sendItAll,
	"prompt":               "this server keeps no prompts; send the text in instructions",
	"background":           "this server keeps no responses to fetch later; wait for the reply, or set stream",
	"moderation":           "this server moderates nothing; a handler can",
	"messages":             "this API takes them in input",
	"response_format":      "this API takes it in text.format",
}

// request is a body that has been read.
type request struct {
	*apicall.Turn
	tools toolbox
	// settings are the members that a response repeats.
	settings object
}

func readRequest(c *apicall.Call) (r request, err error) {
	// A default length yields to the context, so this is all that the prompt leaves.
	c.DefaultToSampling(max(c.Info.MaxTotalTokens, 1))
	c.Request.Names["max_new_tokens"], c.Request.Names["messages"] = "max_output_tokens", "input"
	r.settings = settingsOf(c.Body)

	r.tools = readTools(c.Take("tools"))
	readInput(c, &r.tools)
	r.tools.offer(c.Take("tool_choice"))
	readText(c.Take("text"))
	readReasoning(c.Take("reasoning"))
	refuseLogprobs(c)
	c.Take("stream_options").IgnoreOthers("include_usage") // The last event always has it.
	for edit := range c.Take("context_management").Items() {
		edit.Refuse("this server does not compact a conversation; shorten input yourself")
	}
	options := c.Take("prompt_cache_options")
	c.Request.EchoOnly = options.Get("prewarm").Flag()
	options.IgnoreOthers("prewarm")
	// Nothing is stored, and a prompt that is too long is refused either way.
	if store := c.Take("store"); store.Flag() {
		store.Ignore()
	}
	if truncation := c.Body["truncation"]; truncation == "auto" || truncation == "disabled" {
		delete(c.Body, "truncation")
	}
	r.Turn, err = apicall.NewTurn(c, unsupported)
	return r, err
}

// settingsOf has what the caller sent, and never what a handler made of it.
func settingsOf(body map[string]any) object {
	settings := object{
		"instructions": nil, "max_output_tokens": nil, "temperature": nil, "top_p": nil, "reasoning": nil, "previous_response_id": nil,
		"tools": []any{}, "tool_choice": "auto", "parallel_tool_calls": true, "text": object{"format": object{"type": "text"}},
		"truncation": "disabled", "store": false, "background": false,
	}
	for _, name := range []string{"instructions", "tools", "tool_choice", "text", "reasoning"} {
		switch value := body[name].(type) {
		case string:
			settings[name] = value
		case jsontree.Array, jsontree.Object:
			// A body may have numbers such as NaN, which JSON has not.
			if text := jsontree.Append(nil, value, nil); json.Valid(text) {
				settings[name] = json.RawMessage(text)
			}
		}
	}
	for _, name := range []string{"max_output_tokens", "temperature", "top_p"} {
		if number, err := params.DecodeNumber(body[name]); err == nil && math.Abs(number) <= math.MaxInt32 {
			settings[name] = number
		}
	}
	if flag, err := params.DecodeBoolean(body["parallel_tool_calls"]); err == nil {
		settings["parallel_tool_calls"] = flag
	}
	sent, _ := params.AsObject(body["metadata"])
	metadata := object{}
	for key, value := range sent {
		if params.IsText(value) {
			metadata[key] = value
		}
	}
	settings["metadata"] = metadata
	return settings
}

func readText(text apicall.Node) {
	text.IgnoreOthers("format", "verbosity")
	if verbosity := text.Get("verbosity"); verbosity.Value != nil && verbosity.Value != "medium" {
		verbosity.Refuse("%s is not supported; ask for the length in instructions", verbosity.Quoted())
	}
	format := text.Get("format")
	switch kind, schema := format.Get("type"), format.Get("schema").Object(); {
	case format.Value == nil, kind.Value == "text":
	case kind.Value == "json_object":
		format.Set("json_schema", jsontree.Object{}.With("type", "object"))
	case kind.Value != "json_schema":
		kind.Refuse("must be text, json_object or json_schema, not %s", kind.Quoted())
	case schema == nil:
		format.Refuse(`the schema is missing; write {"type": "json_schema", "name": ..., "schema": ...}`)
	default:
		format.Set("json_schema", schema)
	}
}

// readReasoning ignores a request for a summary, since the reply has the reasoning itself.
func readReasoning(reasoning apicall.Node) {
	reasoning.IgnoreOthers("effort", "mode")
	if effort := reasoning.Get("effort"); effort.Value != nil {
		effort.Set("reasoning_effort", effort.Text())
	}
	if mode := reasoning.Get("mode"); mode.Value != nil && mode.Value != "standard" {
		mode.Refuse("%s is not supported; use effort", mode.Quoted())
	}
}

// refuseLogprobs passes all else that include may list: encrypted reasoning, which here
// is in the clear, and the details of items that no reply has.
func refuseLogprobs(c *apicall.Call) {
	const advice = "this route has no log-probabilities; call /v1/chat/completions"
	for item := range c.Take("include").Items() {
		if item.Text() == "message.output_text.logprobs" {
			item.Refuse(advice)
		}
	}
	if top := c.Take("top_logprobs"); top.Value != nil && top.Value != int64(0) {
		top.Refuse(advice)
	}
}
