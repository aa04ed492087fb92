package generate

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	v2 "github.com/ortserve/ortserve/v2"
)

// scriptedChat answers each batch with the next of its scripts, whose
// tokens are set apart by |. Only a whole token can be a stop.
type scriptedChat struct {
	resolve.Pipeline
	format  chat.CallFormat
	scripts []string
	calls   []batch
}

func (s *scriptedChat) Generate(ctx context.Context, call resolve.GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) (err error) {
	write := s.write
	if len(call.Tools.Callable) > 0 {
		write = toolWriter{inner: s.write, ToolRules: call.Tools, format: s.format}.write
	}
	result.Generations, err = write(ctx, batch{texts: []string{"P:"}, options: call.Options}, emit)
	return err
}

func (s *scriptedChat) write(_ context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	g := codecs.Generation{PromptTokens: len(b.texts[0])}
	tokens := append(strings.Split(s.scripts[len(s.calls)], "|"), "")
	s.calls = append(s.calls, b)
	for i := 0; g.FinishReason == ""; i++ {
		chunk := codecs.Chunk{Text: tokens[i], Token: codecs.Token{Text: tokens[i], Offset: len(g.Text)}}
		g.GeneratedTokens, g.Tokens = i+1, append(g.Tokens, chunk.Token)
		for _, stop := range b.options.Stop {
			if stop == tokens[i] {
				g.FinishReason, chunk.Text = codecs.FinishStop, ""
			}
		}
		if tokens[i] == "" {
			g.FinishReason = codecs.FinishEOS
		} else if g.FinishReason == "" && g.GeneratedTokens == b.options.MaxNewTokens {
			g.FinishReason = codecs.FinishLength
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
	return []codecs.Generation{g}, nil
}

// respond sends a greeting with one tool, and more parameters.
func (s *scriptedChat) respond(t *testing.T, parameters string, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	t.Helper()
	model, err := resolve.Generation(s, resolve.Config{Task: codecs.TaskTextGeneration})
	require.NoError(t, err)
	parsed, err := v2.ParseJSON([]byte(`{"tools": [{"type": "function", "function": {"name": "f"}}]` + parameters + "}"))
	require.NoError(t, err)
	greeting := []any{map[string]any{"role": "user", "content": "Hi"}}
	return model.Respond(t.Context(), &codecs.Request{Messages: greeting, Parameters: parsed.(map[string]any)}, emit)
}

func convertAll[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func TestOnlyACallIsHeldToTheTools(t *testing.T) {
	tagged := chat.CallFormat{Marker: "<tool_call>", Before: "\n", After: "\n</tool_call>"}
	const call = "<tool_call>\n{}\n</tool_call>"
	for name, c := range map[string]struct {
		format     chat.CallFormat
		parameters string
		scripts    []string
		// prompts has a ! before each that is held to a constraint.
		prompts []string
		text    string
		reason  codecs.FinishReason
	}{
		"an answer": {tagged, ``, []string{"a|b"}, []string{"P:"}, "ab", codecs.FinishEOS},
		"none":      {tagged, `, "tool_choice": "none"`, []string{"a|<tool_call>"}, []string{"P:"}, "a<tool_call>", codecs.FinishEOS},
		"text and two calls": {
			tagged, ``, []string{"a|<tool_call>", "{|}", "\n|<tool_call>", "{}", ""},
			[]string{"P:", "!P:a<tool_call>\n", "P:a" + call, "!P:a" + call + "\n<tool_call>\n", "P:a" + call + "\n" + call},
			"a" + call + "\n" + call, codecs.FinishEOS,
		},
		"named":               {tagged, `, "tool_choice": "f"`, []string{"{}"}, []string{"!P:<tool_call>\n"}, call, codecs.FinishEOS},
		"a marker of its own": {chat.CallFormat{Marker: "[CALLS]", Before: "["}, ``, []string{"[CALLS]", "{}"}, []string{"P:", "!P:[CALLS]["}, call, codecs.FinishEOS},
		"no marker":           {chat.CallFormat{Unmarked: true}, ``, []string{`{"name": "f"`, "{}"}, []string{"P:", "!P:"}, call, codecs.FinishEOS},
		"the caller's stop":   {tagged, `, "stop": "b"`, []string{"a|b|c"}, []string{"P:"}, "ab", codecs.FinishStop},
		"one length for all":  {tagged, `, "max_tokens": 3`, []string{"a|<tool_call>", "{|}"}, []string{"P:", "!P:a<tool_call>\n"}, "a<tool_call>\n{", codecs.FinishLength},
		"no room for a call":  {tagged, `, "max_tokens": 1`, []string{"<tool_call>"}, []string{"P:"}, "<tool_call>\n", codecs.FinishLength},
		"a format, answered":  {tagged, `, "regex": "1"`, []string{"draft", "1"}, []string{"P:", "!P:"}, "1", codecs.FinishEOS},
		"a format, called":    {tagged, `, "regex": "1"`, []string{"draft|<tool_call>", "{}"}, []string{"P:", "!P:<tool_call>\n"}, call, codecs.FinishEOS},
	} {
		t.Run(name, func(t *testing.T) {
			model := &scriptedChat{format: c.format, scripts: c.scripts}
			var chunks []codecs.Chunk
			result, err := model.respond(t, c.parameters, func(_ *codecs.Result, chunk codecs.Chunk) error {
				chunks = append(chunks, chunk)
				return nil
			})
			require.NoError(t, err)
			assert.Equal(t, c.prompts, convertAll(model.calls, func(b batch) string {
				if b.options.Constraint.IsZero() {
					return b.texts[0]
				}
				return "!" + b.texts[0]
			}))
			reply := result.Generations[0]
			assert.Equal(t, c.text, reply.Text)
			assert.Equal(t, c.reason, reply.FinishReason)
			assert.Equal(t, c.text, strings.Join(convertAll(chunks, func(chunk codecs.Chunk) string { return chunk.Text }), ""))
			require.Len(t, chunks, reply.GeneratedTokens)
			for i, chunk := range chunks {
				assert.Equal(t, i == len(chunks)-1, chunk.Finished != nil)
			}
		})
	}
}

// heldOpener writes "a", and then an opener of two tokens, whose text is held back.
type heldOpener struct{ *scriptedChat }

func (h heldOpener) write(ctx context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	if !b.options.Constraint.IsZero() {
		return h.scriptedChat.write(ctx, b, emit)
	}
	tokens := []codecs.Token{{Text: "a"}, {Text: `{"name"`, Offset: 1}, {Text: `: "f"`, Offset: 8}}
	g := codecs.Generation{Text: "a", Tokens: tokens, GeneratedTokens: len(tokens), FinishReason: codecs.FinishStop}
	err := errors.Join(emit(codecs.Chunk{Text: "a", Token: tokens[0]}), emit(codecs.Chunk{Token: tokens[1]}), emit(codecs.Chunk{Token: tokens[2], Finished: &g}))
	return []codecs.Generation{g}, err
}

func TestAnUnmarkedCallHasEachTokenOnce(t *testing.T) {
	model := heldOpener{&scriptedChat{scripts: []string{`{"name"|: "f"|}`}}}
	g := toolWriter{inner: model.write, ToolRules: resolve.ToolRules{Callable: []params.Tool{{Name: "f"}}}, format: chat.CallFormat{Unmarked: true}}
	var streamed []codecs.Token
	replies, err := g.write(t.Context(), batch{texts: []string{"P:"}, options: codecs.GenerateOptions{NumReturnSequences: 1, Details: true}}, func(chunk codecs.Chunk) error {
		streamed = append(streamed, chunk.Token)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, "a<tool_call>\n{\"name\": \"f\"}\n</tool_call>", replies[0].Text)
	assert.Equal(t, []string{"a", `{"name"`, `: "f"`, "}", ""}, convertAll(replies[0].Tokens, func(token codecs.Token) string { return token.Text }))
	assert.Equal(t, replies[0].Tokens, streamed)
}

func TestAnOpenerInReasoningStartsNoCall(t *testing.T) {
	tagged := chat.CallFormat{Marker: "<tool_call>", Before: "\n", After: "\n</tool_call>"}
	const mention, call = "<think>|No |<tool_call>", "<tool_call>\n{}\n</tool_call>"
	for want, c := range map[string]struct {
		parameters string
		scripts    []string
	}{
		"<think>No <tool_call> is needed.</think>Hi.": {``, []string{mention, " is needed.|</think>|Hi."}},
		"<think>No <tool_call>?</think>" + call:       {``, []string{mention, "?|</think>|<tool_call>", "{}", ""}},
		"Say <think>" + call:                          {``, []string{"Say |<think>|<tool_call>", "{}", ""}},
		"<think>No <tool_call>":                       {`, "max_tokens": 3`, []string{mention}},
		"1":                                           {`, "regex": "1"`, []string{mention, "</think>|Hi.", "1"}},
	} {
		model := &scriptedChat{format: tagged, scripts: c.scripts}
		result, err := model.respond(t, c.parameters, nil)
		require.NoError(t, err)
		assert.Equal(t, want, result.Generations[0].Text)
		assert.Len(t, model.calls, len(c.scripts))
	}
}
