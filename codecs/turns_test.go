package codecs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/v2/jsontree"
)

const (
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
)

// chatBodies are as bodies, for each API that answers a chat.
var chatBodies = map[string]string{
	chatPath:      `{"messages": [{"role": "user", "content": %s}], %s}`,
	responsesPath: `{"input": %s, %s}`,
	messagesPath:  `{"messages": [{"role": "user", "content": %s}], %s}`,
}

// Its keys are in no usual order, and its number would not survive a float.
const oddSchema = `{"required":["a"],"properties":{"z":{"const":1.50},"a":{}}}`

// agentTurns are one turn of an agent's loop, as each API writes it.
var agentTurns = map[string]string{
	chatPath: `{"seed": 1, "reasoning_effort": "low", "parallel_tool_calls": false, "tool_choice": {"type": "function", "function": {"name": "f"}},
		"tools": [{"type": "function", "function": {"name": "f", "description": "Finds.", "parameters": ` + oddSchema + `, "strict": true}}],
		"response_format": {"type": "json_schema", "json_schema": {"schema": ` + oddSchema + `}},
		"messages": [{"role": "system", "content": "Be\nbrief."}, {"role": "user", "content": "One\n\nTwo"},
		{"role": "assistant", "reasoning_content": "Hm.", "content": "Looking.", "tool_calls": [
			{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{\"z\":1.50,\"a\":2}"}},
			{"id": "2", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "a\nb"}, {"role": "tool", "tool_call_id": "2", "content": "Error: no"},
		{"role": "user", "content": "So?"}]}`,
	responsesPath: `{"seed": 1, "reasoning": {"effort": "low"}, "parallel_tool_calls": false, "tool_choice": {"type": "function", "name": "f"},
		"tools": [{"type": "function", "name": "f", "description": "Finds.", "parameters": ` + oddSchema + `, "strict": true}],
		"text": {"format": {"type": "json_schema", "name": "odd", "schema": ` + oddSchema + `}}, "instructions": "Be\nbrief.",
		"input": [{"role": "user", "content": "One"}, {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Two"}]},
		{"type": "reasoning", "id": "rs_1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
		{"type": "message", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": "Looking.", "annotations": []}]},
		{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{\"z\":1.50,\"a\":2}"},
		{"type": "function_call", "call_id": "2", "name": "f", "arguments": "{}"},
		{"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "a"}, {"type": "input_text", "text": "b"}]},
		{"type": "function_call_output", "call_id": "2", "output": "Error: no"}, {"role": "user", "content": "So?"}]}`,
	messagesPath: `{"seed": 1, "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": true},
		"tools": [{"name": "f", "description": "Finds.", "input_schema": ` + oddSchema + `, "strict": true}],
		"output_config": {"effort": "low", "format": {"type": "json_schema", "schema": ` + oddSchema + `}},
		"system": [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief.", "cache_control": {"type": "ephemeral"}}],
		"messages": [{"role": "user", "content": "One"}, {"role": "user", "content": [{"type": "text", "text": "Two"}]},
		{"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "redacted_thinking", "data": "x"},
			{"type": "text", "text": "Looking."}, {"type": "tool_use", "id": "1", "name": "f", "input": {"z": 1.50, "a": 2}},
			{"type": "tool_use", "id": "2", "name": "f", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
			{"type": "tool_result", "tool_use_id": "2", "content": "no", "is_error": true}, {"type": "text", "text": "So?"}]}]}`,
}

func TestAnAgentsTurnIsTheSameCallOnEveryAPI(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	want := s.accept(t, chatPath, agentTurns[chatPath])
	for path, body := range agentTurns {
		assert.Empty(t, s.post(path, body).Header().Get("X-Warnings"), path)
		assert.Equal(t, want, s.call, path)
	}
	want.Options.PromptOnly = true
	assert.Equal(t, want, s.accept(t, responsesPath+"/input_tokens", agentTurns[responsesPath]))
	assert.Equal(t, want, s.accept(t, messagesPath+"/count_tokens", agentTurns[messagesPath]))
}

func (s *server) toolNames() (names []any) {
	for _, tool := range s.call.Chat.Tools {
		names = append(names, tool.(jsontree.Object).Get("function").(jsontree.Object).Get("name"))
	}
	return names
}

// The body has the form of Codex 0.177's first request to a provider of the user's own.
func TestWhatCodexSends(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	s.deltas = []codecs.Delta{{Kind: codecs.DeltaCallName, Text: "goals__get"}, {Kind: codecs.DeltaCallArguments, Text: "{}"}}
	reply := s.post(responsesPath, `{"model": "m", "stream": true, "tool_choice": "auto", "parallel_tool_calls": true, "reasoning": {"summary": "auto"},
		"store": false, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "client_metadata": {"turn_id": "t"},
		"tools": [{"type": "function", "name": "run", "strict": false, "parameters": {}}, {"type": "web_search", "external_web_access": false},
			{"type": "namespace", "name": "goals", "description": "Of goals.", "tools": [{"type": "function", "name": "get", "strict": false}]}],
		"input": [{"type": "message", "id": "1", "role": "developer", "content": [{"type": "input_text", "text": "A"}]},
			{"type": "message", "id": "2", "role": "developer", "content": [{"type": "input_text", "text": "B"}]},
			{"type": "function_call", "call_id": "c", "namespace": "goals", "name": "get", "arguments": "{}"},
			{"type": "function_call_output", "namespace": "goals", "name": "set", "output": "C"}]}`)
	require.Equal(t, http.StatusOK, reply.Code, reply.Body)
	assert.Equal(t, "tools[1],reasoning.summary,client_metadata,prompt_cache_key", reply.Header().Get("X-Ignored-Parameters"))
	assert.Equal(t, []any{"run", "goals__get"}, s.toolNames())
	assert.JSONEq(t, `[{"role": "developer", "content": "A\n\nB"}, {"role": "assistant", "content": "",
		"tool_calls": [{"id": "c", "type": "function", "function": {"name": "goals__get", "arguments": "{}"}}]},
		{"role": "user", "content": "From the tool goals__set:\nC"}]`, jsontree.Text(s.call.Chat.Messages))
	assert.Contains(t, reply.Body.String(), `"name":"get","namespace":"goals"`)
}

// The body has the form of Claude Code 2.1's requests.
func TestWhatClaudeCodeSends(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	ask := func(more string) {
		reply := s.post(messagesPath+"?beta=true", `{"model": "m", "max_tokens": 32000, "stream": true, "metadata": {"user_id": "u"},
			"thinking": {"type": "adaptive", "display": "omitted"}, "output_config": {"effort": "high"},
			"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
			"system": [{"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1;"}, {"type": "text", "text": "A"}],
			"tools": [{"name": "Search", "input_schema": {}}, {"name": "Fetch", "input_schema": {}, "defer_loading": true}],
			"messages": [{"role": "user", "content": "B"}, {"role": "system", "content": "C", "clear_at": "next_user_message"}`+more+`]}`)
		require.Equal(t, http.StatusOK, reply.Code, reply.Body)
		assert.Equal(t, "system[0],metadata", reply.Header().Get("X-Ignored-Parameters"))
	}
	ask("")
	assert.JSONEq(t, `[{"role": "system", "content": "A"}, {"role": "user", "content": "B"}, {"role": "system", "content": "C"}]`, jsontree.Text(s.call.Chat.Messages))
	assert.Equal(t, []any{"Search"}, s.toolNames())
	assert.Equal(t, map[string]any{"enable_thinking": true, "reasoning_effort": "high"}, s.call.Chat.Variables.Map())
	assert.True(t, s.call.Options.LengthIsDefault, "max_tokens yields to the context")

	ask(`, {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Search", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "tool_reference", "tool_name": "Fetch"}]}]}`)
	assert.Equal(t, []any{"Search", "Fetch"}, s.toolNames())
	assert.NotContains(t, jsontree.Text(s.call.Chat.Messages), `"C"`)

	ask(`, {"role": "system", "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "Search"}},
		{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "New", "input_schema": {}}}}]}`)
	assert.Equal(t, []any{"New"}, s.toolNames())
}

func TestALaterDefinitionOfAToolReplacesTheEarlier(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	chat := s.accept(t, messagesPath, `{"tools": [{"name": "f", "description": "Old."}], "messages": [{"role": "user", "content": "Hi"},
		{"role": "system", "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}},
			{"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "f", "description": "New."}}}]}]}`).Chat
	assert.JSONEq(t, `[{"type": "function", "function": {"name": "f", "description": "New."}}]`, jsontree.Text(chat.Tools))
}

func TestInstructionsJoinedToTheBillingHeaderAreKept(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	const system = `"system": [{"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1;\nBe brief."}]`
	assert.Contains(t, jsontree.Text(s.accept(t, messagesPath, fmt.Sprintf(chatBodies[messagesPath], `"Hi"`, system)).Chat.Messages), "Be brief.")
}

func TestWhatAMessagesRequestCannotApplyIsReported(t *testing.T) {
	reply := newServer(t, codecs.TaskTextGeneration, nil).post(messagesPath, `{"thinking": {"type": "enabled", "budget_tokens": 1024},
		"messages": [{"role": "user", "content": "Hi"}, {"role": "system", "content": "", "output_config": {"effort": "low", "format": {}}}]}`)
	require.Equal(t, http.StatusOK, reply.Code, reply.Body)
	assert.Equal(t, "messages[1].output_config.format,thinking.budget_tokens", reply.Header().Get("X-Ignored-Parameters"))
}

func TestARuntimeNeedsNoParserToAnswerAChat(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	for path, body := range chatBodies {
		assert.Regexp(t, `"(content|text)":"Hi"`, s.post(path, fmt.Sprintf(body, `"Hello"`, `"seed": 1`)).Body.String(), path)
	}
}

func TestAnthropicsThinkingIsOffUnlessAskedFor(t *testing.T) {
	thinks := func(s *server, members string) any {
		return s.accept(t, messagesPath, fmt.Sprintf(chatBodies[messagesPath], `"Hi"`, members)).Chat.Variables.Map()["enable_thinking"]
	}
	s := newServer(t, codecs.TaskTextGeneration, nil)
	assert.Equal(t, false, thinks(s, `"max_tokens": 9`))
	assert.Equal(t, true, thinks(s, `"thinking": {"type": "enabled", "budget_tokens": 1024}`))
	assert.Equal(t, false, thinks(s, `"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}`))
	assert.Equal(t, true, thinks(newServer(t, codecs.TaskTextGeneration, map[string]any{"enable_thinking": true}), `"max_tokens": 9`))
}

func TestOmittedThinkingComesBackInItsSignature(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	s.deltas = []codecs.Delta{{Kind: codecs.DeltaReasoning, Text: "Quietly."}, {Text: "Hi."}}
	text := s.post(messagesPath, fmt.Sprintf(chatBodies[messagesPath], `"Hi"`, `"thinking": {"type": "adaptive", "display": "omitted"}`)).Body.Bytes()
	assert.NotContains(t, string(text), "Quietly")
	var reply struct{ Content json.RawMessage }
	require.NoError(t, json.Unmarshal(text, &reply))
	chat := s.accept(t, messagesPath, `{"messages": [{"role": "assistant", "content": `+string(reply.Content)+`}]}`).Chat
	assert.JSONEq(t, `[{"role": "assistant", "content": "Hi.", "reasoning_content": "Quietly."}]`, jsontree.Text(chat.Messages))
	assert.True(t, chat.ContinueFinalMessage)
}

func TestACallsInputIsAnObjectOrTheReplyFails(t *testing.T) {
	s, body := newServer(t, codecs.TaskTextGeneration, nil), fmt.Sprintf(chatBodies[messagesPath], `"Hi"`, `"seed": 1`)
	s.deltas = []codecs.Delta{{Kind: codecs.DeltaCallName, Text: "f"}, {Kind: codecs.DeltaCallArguments, Text: `{"a": `}}
	assert.Regexp(t, `"input":\{\}.*"stop_reason":"max_tokens"`, s.post(messagesPath, body).Body.String())

	s.deltas = append(s.deltas, codecs.Delta{Kind: codecs.DeltaCallName, Text: "g", Call: 1})
	assert.Contains(t, s.post(messagesPath, body).Body.String(), `"type":"api_error"`)
}

func TestWhatWouldChangeATurnIsRefusedByName(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	for path, cases := range map[string]map[string]string{
		responsesPath: {
			`"previous_response_id": "resp_1"`:                                          "previous_response_id: this server keeps no responses; send the whole conversation",
			`"conversation": {"id": "c"}`:                                               "conversation: ",
			`"prompt": {"id": "p"}`:                                                     "prompt: ",
			`"background": true`:                                                        "background: ",
			`"context_management": [{"type": "compaction"}]`:                            "context_management[0]: ",
			`"tools": [{"type": "web_search"}]`:                                         "tools[0]: this server does not search",
			`"tools": [{"type": "custom", "name": "f"}]`:                                `tools[0].type: \"custom\"`,
			`"tools": [{"type": "function", "function": {}}]`:                           "tools[0]: this API has no member named function",
			`"tool_choice": {"type": "file_search"}`:                                    "tool_choice.type: ",
			`"text": {"verbosity": "low"}`:                                              "text.verbosity: ",
			`"text": {"format": {"type": "json_schema"}}`:                               "text.format: the schema is missing",
			`"reasoning": {"effort": "vast"}`:                                           "reasoning.effort: must be",
			`"include": ["message.output_text.logprobs"]`:                               "include[0]: ",
			`"top_logprobs": 2`:                                                         "top_logprobs: ",
			`"n": 2`:                                                                    "n: ",
			`"max_output_tokens": 0`:                                                    "max_output_tokens: must be",
			`[{"id": "msg_1"}]`:                                                         "input[0]: this server keeps no items",
			`[{"type": "mcp_call"}]`:                                                    `input[0]: an item of type \"mcp_call\"`,
			`[{"role": "tool", "content": "a"}]`:                                        "input[0].role: ",
			`[{"role": "user", "content": [{"type": "input_image"}]}]`:                  "input[0].content[0]: a part of type",
			`[{"type": "function_call", "name": "f", "call_id": "1", "arguments": {}}]`: "input[0].arguments: must be a string",
			`[]`: "input: must be",
		},
		messagesPath: {
			`"thread": {"type": "create"}`:                                     "thread: ",
			`"mcp_servers": [{"name": "a"}]`:                                   "mcp_servers[0]: ",
			`"context_management": {"edits": [{"type": "compact_20260112"}]}`:  "context_management.edits[0]: ",
			`"tools": [{"type": "web_search_20250305", "name": "web_search"}]`: "tools[0].type: ",
			`"tool_choice": "auto"`:                                            "tool_choice: must be an object",
			`"tool_choice": {"type": "any"}`:                                   "tool_choice: ",
			`"thinking": {"type": "between_tools"}`:                            "thinking.type: ",
			`"output_config": {"task_budget": {}}`:                             "output_config.task_budget: ",
			`"output_config": {"format": {}}, "output_format": {}`:             "output_format: this is the older place",
			`"system": 1`:         "system: ",
			`[{"type": "image"}]`: `messages[0].content[0]: a block of type \"image\"`,
			`[{"type": "tool_use", "id": "1", "name": "f"}]`:                                "in a message of the user",
			`[{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image"}]}]`: "messages[0].content[0].content[0]: ",
			`[]`: "messages[0].content: ",
		},
	} {
		for sent, want := range cases {
			body := fmt.Sprintf(chatBodies[path], `"Hi"`, sent)
			if strings.HasPrefix(sent, "[") {
				body = fmt.Sprintf(chatBodies[path], sent, `"seed": 1`)
			}
			reply := s.post(path, body)
			assert.Equal(t, http.StatusBadRequest, reply.Code, body)
			assert.Contains(t, reply.Body.String(), want)
			assert.Contains(t, reply.Body.String(), `"type":"invalid_request_error"`)
		}
	}
	assert.Contains(t, s.post(responsesPath, `{"previous_response_id": "resp_1"}`).Body.String(), `"param":"previous_response_id"`)
	assert.Contains(t, s.post(messagesPath+"/batches", `{}`).Body.String(), `"type":"not_found_error"`)
}

func FuzzTurnBody(f *testing.F) {
	paths := []string{responsesPath, responsesPath + "/input_tokens", messagesPath, messagesPath + "/count_tokens"}
	fuzzBodies(f, map[string][]string{codecs.TaskTextGeneration: paths}, agentTurns[responsesPath], agentTurns[messagesPath],
		`{"input": "Hi", "stream": true, "temperature": 0.5, "metadata": {"a": "b", "c": NaN}, "text": {"a": NaN}, "truncation": "auto",
			"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]}],
			"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "namespace": "n", "name": "f"}]}}`,
		`{"messages": [{"role": "assistant", "content": [{"type": "thinking", "signature": "omitted:/w=="}, {"type": "text", "text": "A"}]}],
			"stream": true, "max_tokens": 0, "stop_sequences": ["a"], "thinking": {"type": "enabled", "budget_tokens": 1024}}`,
	)
}
