//go:build integration

package chat

import (
	"encoding/json"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse/parsetest"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	"github.com/ortserve/ortserve/v2/jsontree"
)

type realTemplate struct {
	Name, Source string
	Family       parse.Family
	Chats        []struct {
		Messages, Tools, Variables json.RawMessage
		Text, Error                string
	}
}

func TestTheFamiliesOwnTemplates(t *testing.T) {
	script := exec.CommandContext(t.Context(), "../../../../.ci/python", "reference", "testdata/real_templates.py")
	script.Stderr = t.Output()
	data, err := script.Output()
	require.NoError(t, err)
	var published struct {
		Templates []realTemplate
		Declared  []struct {
			Family   parse.Family
			Template *parse.ResponseTemplate
		}
	}
	require.NoError(t, json.Unmarshal(data, &published))
	require.Greater(t, len(published.Templates), 40)
	for _, each := range published.Templates {
		t.Run(each.Name, func(t *testing.T) {
			each.checkPrompts(t)
			each.checkCalls(t)
			each.checkOddHistories(t)
			each.checkTheTurnIsOpenAfterAResult(t)
			each.checkThinkingOff(t)
		})
	}
	for _, declared := range published.Declared {
		format := parse.Detect("", declared.Template, nil)
		assert.Equal(t, declared.Family, format.Family)
		assert.Equal(t, declared.Family != parse.FamilyLlama, format.Thinks, declared.Family)
	}
}

func (r realTemplate) render(t *testing.T, chat codecs.Chat) (Prompt, error) {
	read := func(name string) ([]byte, error) {
		if name != templateFile {
			return nil, fs.ErrNotExist
		}
		return []byte(r.Source), nil
	}
	templates, err := Load([]string{templateFile}, read, map[string]string{"bos_token": "<s>", "eos_token": "</s>"}, func(text string) ([]tokenizer.Span, error) {
		if r.Family == parse.FamilyLFM && text == "<|tool_call_start|>" {
			return []tokenizer.Span{{End: len(text)}}, nil
		}
		return nil, nil
	})
	require.NoError(t, err)
	return templates.Render(t.Context(), chat)
}

func (r realTemplate) tools() jsontree.Array { return list(string(r.Chats[2].Tools)) }

// checkPrompts passes over the chats of which the template alone would drop the tools or the calls.
func (r realTemplate) checkPrompts(t *testing.T) {
	for i, c := range r.Chats {
		if c.Tools != nil && !strings.Contains(c.Text, "How many") || strings.Contains(string(c.Messages), "tool_calls") && !strings.Contains(c.Text, "1.5") {
			continue
		}
		chat := codecs.Chat{Messages: list(string(c.Messages)), Tools: list(string(c.Tools)), AddGenerationPrompt: true}
		variables, _ := jsontree.Parser{}.Tree(c.Variables)
		if chat.Variables, _ = variables.(jsontree.Object); variables != nil && r.Family == parse.FamilyMistral {
			chat.Variables = chat.Variables.With("reasoning_effort", "none")
		}
		if prompt, err := r.render(t, chat); c.Error != "" {
			assert.ErrorContains(t, err, c.Error, "chat %d", i)
		} else if assert.NoError(t, err, "chat %d", i) {
			assert.Equal(t, c.Text, prompt.Text, "chat %d", i)
		}
	}
}

func (r realTemplate) checkCalls(t *testing.T) {
	calls := []parsetest.Call{
		{Name: "rain", Arguments: `{"days": -2, "exact": false, "hours": [{"at": 1.5}, {"at": 2}], "note": "a, b) {c}: [é]", "town": "12"}`},
		{Name: "now", Arguments: `{}`},
		{Name: "rain", Arguments: `{"note": null, "town": "Köln"}`},
	}
	// LFM2.5's first templates write a string as it is, so that nothing could read it back.
	if r.Family != parse.FamilyLFM || strings.Contains(r.Source, "replace(") || !strings.Contains(r.Source, "tool_calls") {
		calls = append(calls, parsetest.Call{Name: "rain", Arguments: `{"note": " \"it's\"\n\\n</tool_call>\t", "town": ""}`})
	}
	groups := [][]parsetest.Call{calls}
	if r.Family == parse.FamilyLlama {
		groups = slices.Collect(slices.Chunk(calls, 1))
	}
	for _, group := range groups {
		const question = "Is it wet?"
		var made jsontree.Array
		for _, call := range group {
			made = append(made, jsontree.Object{}.With("function", jsontree.Object{}.With("name", call.Name).With("arguments", call.Arguments)))
		}
		chat := codecs.Chat{Tools: r.tools(), Messages: list(`[{"role": "user", "content": "` + question + `"}]`), AddGenerationPrompt: true}
		chat.Variables = jsontree.Object{}.With("enable_thinking", true)
		prompt, err := r.render(t, chat)
		require.NoError(t, err)
		require.Equal(t, r.Family, prompt.Format.Family)
		chat.Messages = append(chat.Messages, jsontree.Object{}.With("role", "assistant").With("content", "").With("reasoning", "Look.").With("tool_calls", made))
		chat.AddGenerationPrompt = false
		whole, err := r.render(t, chat)
		require.NoError(t, err)

		reply := &parse.Reply{Format: prompt.Format, Several: true}
		for _, tool := range r.tools() {
			function := tool.(jsontree.Object).Get("function").(jsontree.Object)
			reply.Tools = append(reply.Tools, params.Tool{Name: function.Get("name").(string), Parameters: function.Get("parameters").(jsontree.Object)})
		}
		// Some templates write a past turn otherwise than they start a new one.
		text, continues := strings.CutPrefix(whole.Text, prompt.Text)
		if reply.InReasoning = continues && prompt.OpensReasoning; !continues {
			text = text[strings.LastIndex(text, question):]
		}
		got := parsetest.Read(t, reply, codecs.ParseOptions{Calls: true}, text)
		if continues {
			assert.Empty(t, got.Content)
			assert.Equal(t, strings.Contains(text, "Look."), got.Reasoning == "Look.", text)
		}
		require.Len(t, got.Calls, len(group), text)
		for i, call := range group {
			assert.Equal(t, call.Name, got.Calls[i].Name)
			assert.JSONEq(t, call.Arguments, got.Calls[i].Arguments, text)
		}
	}
}

func (r realTemplate) checkOddHistories(t *testing.T) {
	tools := append(r.tools(), list(`[{"type": "function", "function": {"name": "odd", "parameters": {"type": "object", "required": true,
		"properties": {"a": true, "b": {"type": ["object", "null"], "required": true}, "c": {"type": "array", "items": [{}]}}}}},
		{"type": "function", "function": {"name": "bare"}}]`)...)
	prompt, err := r.render(t, codecs.Chat{Tools: tools, AddGenerationPrompt: true, Messages: list(`[
		{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."},
		{"role": "user", "content": "First."}, {"role": "user", "content": "Second."},
		{"role": "assistant", "content": "", "tool_calls": [
			{"id": "toolu_01A09q90qw90lq917835lq9", "type": "function", "function": {"name": "rain", "arguments": "{\"town\": \"Kö"}},
			{"id": "call_2", "type": "function", "function": {"name": "gone", "arguments": ""}}, {"function": {"name": "now", "arguments": "[1]"}}]},
		{"role": "tool", "tool_call_id": "call_2", "content": "No such tool."},
		{"role": "tool", "tool_call_id": "toolu_01A09q90qw90lq917835lq9", "content": "Bad JSON."}, {"role": "tool", "content": "Noon."},
		{"role": "system", "content": "Hurry."}, {"role": "user", "content": "Third."}]`)})
	require.NoError(t, err)
	for _, kept := range []string{"Be brief.", "Be kind.", "First.", "Second.", "gone", "No such tool.", "Bad JSON.", "Noon.", "Hurry.", "Third.", "odd"} {
		assert.True(t, strings.Contains(prompt.Text, kept), "%q is not in the prompt", kept)
	}
}

func (r realTemplate) checkTheTurnIsOpenAfterAResult(t *testing.T) {
	prompt, err := r.render(t, codecs.Chat{Tools: r.tools(), AddGenerationPrompt: true, Messages: list(`[{"role": "user", "content": "When?"},
		{"role": "assistant", "content": "Let me look.", "tool_calls": [{"function": {"name": "now"}}]}, {"role": "tool", "content": "Noon."}]`)})
	require.NoError(t, err)
	assert.NotRegexp(t, `(<turn\|>|<end_of_turn>|<\|(im_end|eot_id|end|end_of_text)\|>|</s>)\s*$`, prompt.Text)
}

func (r realTemplate) checkThinkingOff(t *testing.T) {
	prompt, err := r.render(t, codecs.Chat{Messages: hello.Messages, AddGenerationPrompt: true, Variables: jsontree.Object{}.With("enable_thinking", false)})
	require.NoError(t, err)
	assert.False(t, prompt.MayReason || prompt.Format.OpensReasoning(prompt.Text, ""), prompt.Text)
}
