package codecs

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// scriptedChat answers each generation with the next of its scripts, whose
// tokens are set apart by |. Only a whole token can be a stop.
type scriptedChat struct {
	format  CallFormat
	scripts []string

	chat        Chat
	calls       []GenerateCall
	checkedSalt string
}

func (s *scriptedChat) RenderChat(_ context.Context, chat Chat) (ChatPrompt, error) {
	s.chat = chat
	return ChatPrompt{Text: "P:", Calls: s.format}, nil
}

func (s *scriptedChat) CheckConstraint(ctx context.Context, _ Constraint) error {
	s.checkedSalt = CacheSalt(ctx)
	return nil
}

func (s *scriptedChat) Generate(_ context.Context, call GenerateCall, emit func(Chunk) error) ([]Generation, error) {
	g := Generation{PromptTokens: len(call.Texts[0])}
	tokens := append(strings.Split(s.scripts[len(s.calls)], "|"), "")
	s.calls = append(s.calls, call)
	for i := 0; g.FinishReason == ""; i++ {
		chunk := Chunk{Text: tokens[i], Token: Token{Text: tokens[i], Offset: len(g.Text)}}
		g.GeneratedTokens, g.Tokens = i+1, append(g.Tokens, chunk.Token)
		for _, stop := range call.Options.Stop {
			if stop == tokens[i] {
				g.FinishReason, chunk.Text = FinishStop, ""
			}
		}
		if tokens[i] == "" {
			g.FinishReason = FinishEOS
		} else if g.FinishReason == "" && g.GeneratedTokens == call.Options.MaxNewTokens {
			g.FinishReason = FinishLength
		}
		if g.Text += chunk.Text; g.FinishReason != "" {
			chunk.Finished = &g
		}
		if emit != nil {
			if err := emit(chunk); err != nil {
				return nil, err
			}
		}
	}
	return []Generation{g}, nil
}

func (s *scriptedChat) respond(t *testing.T, messages, parameters string, emit func(*Result, Chunk) error) (*Result, error) {
	t.Helper()
	codec, err := NewGenerationCodec(GenerationConfig{})
	require.NoError(t, err)
	parsed, err := v2.ParseJSON([]byte("[" + messages + ", {" + parameters + "}]"))
	require.NoError(t, err)
	request := &Request{Parameters: parsed.([]any)[1].(map[string]any)}
	if request.Messages, _ = parsed.([]any)[0].([]any); request.Messages == nil {
		request.Inputs = []any{"text"}
	}
	return codec.Respond(t.Context(), s, request, emit)
}

const (
	greeting = `[{"role": "user", "content": "Hi"}]`
	oneTool  = `"tools": [{"type": "function", "function": {"name": "f"}}]`
)

func TestMessagesReachTheTemplateTidied(t *testing.T) {
	model := &scriptedChat{scripts: []string{"Hello"}}
	result, err := model.respond(t, `[
		{"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "role": "user", "tool_calls": [], "name": null},
		{"role": "assistant", "content": null, "tool_calls": [{"function": {"arguments": "{}", "name": "f"}, "id": "1"}]}]`,
		`"chat_template_kwargs": "{\"x\": {\"z\": 1, \"a\": 2}}", "tools": [{"function": {"parameters":
			{"required": ["z", "a"], "properties": {"a": {}, "z": {}}, "type": "object"}, "name": "f"}, "type": "function"}]`, nil)
	require.NoError(t, err)
	assert.Equal(t, Chat{
		Messages: json.RawMessage(`[{"role":"user","content":"a\nb"},` +
			`{"role":"assistant","content":"","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]}]`),
		Tools: json.RawMessage(`[{"type":"function","function":{"name":"f","parameters":` +
			`{"type":"object","properties":{"z":{},"a":{}},"required":["z","a"]}}}]`),
		Variables:           map[string]json.RawMessage{"x": json.RawMessage(`{"z": 1, "a": 2}`)},
		AddGenerationPrompt: true,
	}, model.chat)
	assert.True(t, result.Options.NoSpecialTokens)
	assert.Equal(t, "Hello", result.Generations[0].Text)
}

func TestChatOptionsThatCannotApply(t *testing.T) {
	result, err := (&scriptedChat{scripts: []string{"x"}}).respond(t, "null", oneTool, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"tools had no effect: it applies to messages, and this request has texts"}, result.Warnings)

	for parameters, want := range map[string]string{
		`"continue_final_message": true, "add_generation_prompt": true`:       "cannot be combined",
		`"tools": [{"function": {"name": "f"}}, {"function": {"name": "f"}}]`: "two functions are named f",
		`"tools": [{"function": {"name": "a\"b"}}]`:                           "letters, digits",
		`"tools": [{"function": {"name": "f", "parameters": 1}}]`:             "a JSON Schema object",
		`"tools": [1]`:               "must be a list of tools",
		`"num_beams": 2, ` + oneTool: "cannot be combined with tools",
	} {
		_, err := (&scriptedChat{}).respond(t, greeting, parameters, nil)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestSeveralChatsInOneInputAreRefused(t *testing.T) {
	input := v2.NewBytesTensor("messages", []int64{2}, []string{greeting, greeting})
	_, _, err := readRequest(TextInfo{Task: TaskTextGeneration}, &v2.InferRequest{Inputs: []v2.Tensor{input}})
	assert.ErrorContains(t, err, "several chats")
}

func TestOnlyACallIsHeldToTheTools(t *testing.T) {
	tagged := CallFormat{Marker: "<tool_call>", Before: "\n", After: "\n</tool_call>"}
	const call = "<tool_call>\n{}\n</tool_call>"
	for name, c := range map[string]struct {
		format     CallFormat
		parameters string
		scripts    []string
		// prompts has a ! before each that is held to a constraint.
		prompts []string
		text    string
		reason  FinishReason
	}{
		"an answer": {tagged, ``, []string{"a|b"}, []string{"P:"}, "ab", FinishEOS},
		"none":      {tagged, `, "tool_choice": "none"`, []string{"a|<tool_call>"}, []string{"P:"}, "a<tool_call>", FinishEOS},
		"text and two calls": {
			tagged, ``, []string{"a|<tool_call>", "{|}", "\n|<tool_call>", "{}", ""},
			[]string{"P:", "!P:a<tool_call>\n", "P:a" + call, "!P:a" + call + "\n<tool_call>\n", "P:a" + call + "\n" + call},
			"a" + call + "\n" + call, FinishEOS,
		},
		"named":               {tagged, `, "tool_choice": "f"`, []string{"{}"}, []string{"!P:<tool_call>\n"}, call, FinishEOS},
		"a marker of its own": {CallFormat{Marker: "[CALLS]", Before: "["}, ``, []string{"[CALLS]", "{}"}, []string{"P:", "!P:[CALLS]["}, call, FinishEOS},
		"no marker":           {CallFormat{Unmarked: true}, ``, []string{`{"name": "f"`, "{}"}, []string{"P:", "!P:"}, call, FinishEOS},
		"the caller's stop":   {tagged, `, "stop": "b"`, []string{"a|b|c"}, []string{"P:"}, "ab", FinishStop},
		"one length for all":  {tagged, `, "max_tokens": 3`, []string{"a|<tool_call>", "{|}"}, []string{"P:", "!P:a<tool_call>\n"}, "a<tool_call>\n{", FinishLength},
		"no room for a call":  {tagged, `, "max_tokens": 1`, []string{"<tool_call>"}, []string{"P:"}, "<tool_call>\n", FinishLength},
		"a format, answered":  {tagged, `, "regex": "1"`, []string{"draft", "1"}, []string{"P:", "!P:"}, "1", FinishEOS},
		"a format, called":    {tagged, `, "regex": "1"`, []string{"draft|<tool_call>", "{}"}, []string{"P:", "!P:<tool_call>\n"}, call, FinishEOS},
	} {
		t.Run(name, func(t *testing.T) {
			model := &scriptedChat{format: c.format, scripts: c.scripts}
			var chunks []Chunk
			result, err := model.respond(t, greeting, oneTool+c.parameters, func(_ *Result, chunk Chunk) error {
				chunks = append(chunks, chunk)
				return nil
			})
			require.NoError(t, err)
			assert.Equal(t, c.prompts, convertAll(model.calls, func(call GenerateCall) string {
				if call.Options.Constraint.IsZero() {
					return call.Texts[0]
				}
				return "!" + call.Texts[0]
			}))
			reply := result.Generations[0]
			assert.Equal(t, c.text, reply.Text)
			assert.Equal(t, c.reason, reply.FinishReason)
			assert.Equal(t, c.text, strings.Join(convertAll(chunks, func(chunk Chunk) string { return chunk.Text }), ""))
			require.Len(t, chunks, reply.GeneratedTokens)
			for i, chunk := range chunks {
				assert.Equal(t, i == len(chunks)-1, chunk.Finished != nil)
			}
		})
	}
}

// heldOpener writes "a", and then an opener of two tokens, whose text is held back.
type heldOpener struct{ *scriptedChat }

func (h heldOpener) Generate(ctx context.Context, call GenerateCall, emit func(Chunk) error) ([]Generation, error) {
	if !call.Options.Constraint.IsZero() {
		return h.scriptedChat.Generate(ctx, call, emit)
	}
	tokens := []Token{{Text: "a"}, {Text: `{"name"`, Offset: 1}, {Text: `: "f"`, Offset: 8}}
	g := Generation{Text: "a", Tokens: tokens, GeneratedTokens: len(tokens), FinishReason: FinishStop}
	err := errors.Join(emit(Chunk{Text: "a", Token: tokens[0]}), emit(Chunk{Token: tokens[1]}), emit(Chunk{Token: tokens[2], Finished: &g}))
	return []Generation{g}, err
}

func TestAnUnmarkedCallHasEachTokenOnce(t *testing.T) {
	model := heldOpener{&scriptedChat{scripts: []string{`{"name"|: "f"|}`}}}
	g := toolGenerator{Generator: model, toolRules: toolRules{callable: []params.Tool{{Name: "f"}}}, format: CallFormat{Unmarked: true}}
	var streamed []Token
	replies, err := g.Generate(t.Context(), GenerateCall{Texts: []string{"P:"}, Options: GenerateOptions{NumReturnSequences: 1, Details: true}}, func(chunk Chunk) error {
		streamed = append(streamed, chunk.Token)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, "a<tool_call>\n{\"name\": \"f\"}\n</tool_call>", replies[0].Text)
	assert.Equal(t, []string{"a", `{"name"`, `: "f"`, "}", ""}, convertAll(replies[0].Tokens, func(token Token) string { return token.Text }))
	assert.Equal(t, replies[0].Tokens, streamed)
}

func TestToolsAreCheckedUnderTheCallsSalt(t *testing.T) {
	model := &scriptedChat{scripts: []string{"a"}}
	_, err := model.respond(t, `[{"role": "user", "content": "Hi"}]`, `"tools": [{"function": {"name": "f"}}], "cache_salt": "pepper"`, nil)
	require.NoError(t, err)
	assert.Equal(t, "pepper", model.checkedSalt)
}

func TestTheToolsSchemaKeepsEachToolsReferences(t *testing.T) {
	decoded, _, err := params.ScopeOf(TaskTextGeneration, params.Limits{}).Decode([]params.Argument{{Name: "tools", Value: `[
		{"function": {"name": "a/b", "parameters": {"$defs": {"T": {"type": "string"}}, "properties": {"x": {"$ref": "#/$defs/T"}}}}},
		{"function": {"name": "c", "parameters": {"$defs": {"T": {"type": "integer"}}, "properties": {"x": {"$ref": "#/$defs/T"}}}}}]`}})
	require.NoError(t, err)
	tools := params.ValueOf[[]params.Tool](decoded, "tools")
	parse := func(text string) any {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		require.NoError(t, err)
		return value
	}
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("calls.json", parse(toolRules{callable: tools}.constraint("").JSONSchema)))
	schema, err := compiler.Compile("calls.json")
	require.NoError(t, err)
	for call, valid := range map[string]bool{
		`{"name": "a/b", "arguments": {"x": "s"}}`: true,
		`{"name": "c", "arguments": {"x": 1}}`:     true,
		`{"name": "c", "arguments": {"x": "s"}}`:   false,
		`{"name": "d", "arguments": {}}`:           false,
	} {
		assert.Equal(t, valid, schema.Validate(parse(call)) == nil, call)
	}
}
