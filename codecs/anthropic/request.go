package anthropic

import (
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/params"
)

// trees are the members that are read as nodes.
var trees = slices.Concat(apicall.TemplateMembers,
	[]string{"messages", "system", "tool_choice", "thinking", "output_config", "output_format", "context_management", "mcp_servers"})

// unsupported members would change the answer, so to report them is not enough.
var unsupported = map[string]string{
	"thread":     "this server keeps no conversations; send all the messages each time",
	"resumption": "this server keeps no replies; send the text so far as the last message, from the assistant",
	"compaction": "this server does not compact a conversation; ask for a summary in a message",
	"container":  "this server runs no code and has no skills",
}

// request is a body that has been read.
type request struct {
	*apicall.Turn
	// maxTokens is 0 if it was not sent.
	maxTokens     int
	stops         []any
	omitsThinking bool
}

func readRequest(c *apicall.Call) (r request, err error) {
	// A default length yields to the context, and here so does the caller's. It is
	// required, so clients send the most that Anthropic's own models could write.
	c.DefaultToSampling(max(c.Info.MaxTotalTokens, 1))
	c.Request.LengthYields = true
	c.Request.Names["max_new_tokens"], c.Request.Names["stop"] = "max_tokens", "stop_sequences"
	if r.maxTokens, err = params.DecodeInteger(c.Body["max_tokens"]); err == nil && r.maxTokens == 0 {
		c.Request.EchoOnly = true // It only fills the cache.
		delete(c.Body, "max_tokens")
	}
	r.stops = params.AsList(c.Body["stop_sequences"])
	delete(c.Body, "cache_control") // Every prompt is cached.

	tools := readTools(c.Take("tools"))
	chat := conversation{tools: tools}
	chat.read(c)
	tools.offer(c.Take("tool_choice"))

	config := c.Take("output_config")
	config.IgnoreOthers("effort", "format", "task_budget")
	if budget := config.Get("task_budget"); budget.Value != nil {
		budget.Refuse("this is not supported; use max_tokens")
	}
	effort := config.Get("effort")
	if chat.effort != nil {
		effort = *chat.effort
	}
	r.omitsThinking = readThinking(c, effort)
	format := config.Get("format")
	if older := c.Take("output_format"); format.Value == nil {
		format = older
	} else if older.Value != nil {
		older.Refuse("this is the older place of output_config.format; send one of them")
	}
	readFormat(format, chat.isPrefilled)
	checkEdits(c.Take("context_management"))
	for server := range c.Take("mcp_servers").Items() {
		server.Refuse("this server calls no tools itself; list the MCP server's tools in tools, and call them from the client")
	}
	r.Turn, err = apicall.NewTurn(c, unsupported)
	return r, err
}

func readThinking(c *apicall.Call, effort apicall.Node) (isOmitted bool) {
	thinking := c.Take("thinking")
	// budget_tokens is among the others. It cannot be refused, since "enabled" requires it.
	thinking.IgnoreOthers("type", "display")
	switch kind := thinking.Get("type"); {
	case thinking.Value == nil && effort.Value == nil:
		// Programs that did not ask for it take the first block for the text.
		c.Request.Defaults["enable_thinking"] = false
	case thinking.Value == nil:
	case kind.Value == "disabled":
		thinking.Set("enable_thinking", false)
		effort.Ignore()
		return false
	case kind.Value == "enabled", kind.Value == "adaptive":
		thinking.Set("enable_thinking", true)
	default:
		kind.Refuse("must be enabled, adaptive or disabled, not %s", kind.Quoted())
	}
	if effort.Value != nil {
		effort.Set("reasoning_effort", effort.Text())
	}
	return thinking.Get("display").Text() == "omitted"
}

func readFormat(format apicall.Node, isPrefilled bool) {
	switch schema := format.Get("schema").Object(); {
	case format.Value == nil:
	case format.Get("type").Value != "json_schema" || schema == nil:
		format.Refuse(`write {"type": "json_schema", "schema": ...}`)
	case isPrefilled:
		format.Refuse("this holds from the reply's first token, so the last message cannot be the assistant's")
	default:
		format.Set("json_schema", schema)
	}
}

// checkEdits passes the one that changes nothing, which Claude Code always sends.
func checkEdits(management apicall.Node) {
	for edit := range management.Get("edits").Items() {
		keep := edit.Get("keep")
		if edit.Get("type").Value != "clear_thinking_20251015" || keep.Value != "all" && keep.Get("type").Value != "all" {
			edit.Refuse("this server does not edit a conversation; send only what the model is to read")
		}
	}
}
