package chat

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func load(t testing.TB, folder fs.FS) *Templates {
	t.Helper()
	var files []string
	require.NoError(t, fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, err error) error {
		files = append(files, name)
		return err
	}))
	read := func(name string) ([]byte, error) { return fs.ReadFile(folder, name) }
	templates, err := Load(files, read, map[string]string{"bos_token": "<s>", "eos_token": "</s>"}, func(string) ([]tokenizer.Span, error) { return nil, nil })
	require.NoError(t, err)
	return templates
}

func loadFile(t *testing.T, name, text string) *Templates {
	return load(t, fstest.MapFS{name: {Data: []byte(text)}})
}

// list is nil for a text that is no JSON list.
func list(text string) jsontree.Array {
	tree, _ := jsontree.Parser{}.Tree([]byte(text))
	items, _ := tree.(jsontree.Array)
	return items
}

var hello = codecs.Chat{Messages: list(`[{"role": "user", "content": "Hi"}]`)}

func TestRendersAsApplyChatTemplateDoes(t *testing.T) {
	data, err := os.ReadFile("testdata/expected.json")
	require.NoError(t, err)
	var cases []struct {
		Messages, Tools, Documents, Variables json.RawMessage
		Model, Text, Error                    string
		Prompts                               bool `json:"add_generation_prompt"`
		Continues                             bool `json:"continue_final_message"`
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	for i, c := range cases {
		chat := codecs.Chat{
			Messages: list(string(c.Messages)), Tools: list(string(c.Tools)), Documents: list(string(c.Documents)),
			AddGenerationPrompt: c.Prompts, ContinueFinalMessage: c.Continues,
		}
		variables, _ := jsontree.Parser{}.Tree(c.Variables)
		chat.Variables, _ = variables.(jsontree.Object)
		prompt, err := load(t, os.DirFS("testdata/models/"+c.Model)).Render(t.Context(), chat)
		if c.Error != "" {
			assert.ErrorContains(t, err, c.Error, "case %d", i)
			assert.Equal(t, v2.Invalid, v2.KindOf(err))
		} else if assert.NoError(t, err, "case %d", i) {
			assert.Equal(t, c.Text, prompt.Text, "case %d", i)
		}
	}
}

func TestReadsAProcessorsTemplate(t *testing.T) {
	prompt, err := loadFile(t, processorFile, `{"chat_template": "{{ messages[0].content }}!"}`).Render(t.Context(), hello)
	require.NoError(t, err)
	assert.Equal(t, "Hi!", prompt.Text)
}

func TestSaysWhyAChatFails(t *testing.T) {
	for _, c := range []struct {
		file, text, want string
		knownAtLoad      bool
	}{
		{tokenizerFile, `{"chat_template": null}`, "has no chat template", false},
		{tokenizerFile, `{"chat_template": [{"name": "rag", "template": "x"}]}`, `["rag"] is named default`, false},
		{tokenizerFile, `{"chat_template": 7}`, "a string or a list", true},
		{templateFile, "\n{% if x %}", "chat_template.jinja does not compile: line 2: {% endif %} is missing", true},
		{templateFile, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "failed on these messages: line 1: it recurses", false},
	} {
		templates := loadFile(t, c.file, c.text)
		_, err := templates.Render(t.Context(), hello)
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
		assert.Equal(t, c.knownAtLoad, templates.Problem() != nil, c.want)
	}

	dropsMessages := loadFile(t, templateFile, "nothing")
	_, err := dropsMessages.Render(t.Context(), codecs.Chat{Messages: hello.Messages, ContinueFinalMessage: true})
	assert.ErrorContains(t, err, "leaves out some of the last message")
	_, err = dropsMessages.Render(t.Context(), codecs.Chat{Messages: hello.Messages, Documents: list(`[{}]`)})
	assert.ErrorContains(t, err, "does not show them")
}

func TestAFailedReadFailsTheLoad(t *testing.T) {
	offline := errors.New("offline")
	_, err := Load([]string{templateFile}, func(string) ([]byte, error) { return nil, offline }, nil, nil)
	assert.ErrorIs(t, err, offline)
}

var answeredCalls = codecs.Chat{
	Tools: list(`[{"type": "function", "function": {"name": "rain", "parameters": {"z": 1, "a": 2}}}]`),
	Messages: list(`[
		{"role": "developer", "content": "Be brief."},
		{"role": "user", "content": "Wet?"},
		{"role": "assistant", "content": "", "tool_calls": [
			{"function": {"name": "rain", "arguments": "{\"z\": 1, \"a\": 2}"}}, {"function": {"name": "rain"}}]},
		{"role": "tool", "content": "3 mm"}, {"role": "tool", "content": "none"}]`),
}

func TestSpellsOutToolsForATemplateThatKnowsNone(t *testing.T) {
	prompt, err := load(t, os.DirFS("testdata/models/plain")).Render(t.Context(), answeredCalls)
	require.NoError(t, err)
	assert.Contains(t, prompt.Text, "system: Be brief.\n\nYou can call these functions:\n"+`{"name": "rain", "parameters": {"z": 1, "a": 2}}`)
	assert.Contains(t, prompt.Text, `user: Wet?</s>assistant: <tool_call>
{"name": "rain", "arguments": {"z": 1, "a": 2}}
</tool_call>
<tool_call>
{"name": "rain", "arguments": {}}
</tool_call></s>user: <tool_response>
3 mm
</tool_response>
<tool_response>
none
</tool_response></s>`)
	assert.Equal(t, parse.Generic, prompt.Format.Family)
}

func TestTheToolsNoteFindsAPlace(t *testing.T) {
	const each = "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}"
	for source, want := range map[string]string{
		each:                             `(?s)^system: You can call.*\|user: Hi\|$`,
		"{{ messages[0].tools }}" + each: `(?s)^system: You can call.*\|user: Hi\|$`,
		"{{ raise_exception('no') if messages[0].role == 'system' }}" + each: `(?s)^user: You can call.*\n\nHi\|$`,
	} {
		prompt, err := loadFile(t, templateFile, source).Render(t.Context(), codecs.Chat{Messages: hello.Messages, Tools: answeredCalls.Tools})
		require.NoError(t, err)
		assert.Regexp(t, want, prompt.Text)
	}
}

func TestATemplateThatKnowsToolsGetsArgumentsAsAnObject(t *testing.T) {
	prompt, err := load(t, os.DirFS("testdata/models/files")).Render(t.Context(), answeredCalls)
	require.NoError(t, err)
	assert.Contains(t, prompt.Text, `<tool_call>{"name": "rain", "arguments": {"z": 1, "a": 2}}</tool_call>`)
	assert.Contains(t, prompt.Text, "<tool>\n3 mm")
	assert.NotContains(t, prompt.Text, "You can call")
}

func TestTemplatesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct{ file, saved, text, problem string }{
		{file: templateFile, saved: "\uFEFF{% if true %}\r\né\r\n{% endif %}\r\n", text: "é\n"},
		{file: templateFile, saved: "\xff\xfe\xe9\x00\r\x00\n\x00", text: "é"},
		{file: tokenizerFile, saved: "\uFEFF{\r\n\"chat_template\": \"é\\r\\n.\"\r\n}\r\n", text: "é\n."},
		{file: templateFile, saved: "a\ncaf\xe9", problem: "chat_template.jinja: line 2 is not UTF-8"},
		{file: templateFile, saved: "\n", problem: "chat_template.jinja is empty"},
		{file: templateFile, saved: "version https://git-lfs.github.com/spec/v1\n", problem: "git lfs pull"},
		{file: processorFile, saved: "{\n\"chat_template\": \"a\",\n}", problem: "chat_template.json: line 3"},
	} {
		prompt, err := loadFile(t, c.file, c.saved).Render(t.Context(), hello)
		if assert.Equal(t, c.text, prompt.Text); c.problem != "" {
			assert.ErrorContains(t, err, c.problem)
		}
	}
}

func TestArgumentsInTextShareOneLimit(t *testing.T) {
	call := `{"function": {"name": "f", "arguments": "[` + strings.Repeat("0,", 1<<18) + `0]"}}`
	chat := codecs.Chat{Messages: list(`[{"role": "assistant", "tool_calls": [` + call + "," + call + `]}]`)}
	_, err := loadFile(t, templateFile, "{{ messages }}").Render(t.Context(), chat)
	assert.ErrorContains(t, err, "tool_calls: the chat holds more than 524288 JSON values")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

func TestArgumentsAreReadAsPythonReadsThem(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"z": 1, "a": 1e999, "z": 1.0}`:       "{'z': 1.0, 'a': inf}",
		`{"z": `:                               `{"z": `,
		`{"z": "\\ud83d \ud83d\udc4b \ud83d"}`: "{'z': '\\\\ud83d 👋 \uFFFD'}",
	} {
		chat := codecs.Chat{Messages: list(`[{"role": "assistant", "tool_calls": [{"function": {"arguments": ` + strconv.Quote(arguments) + `}}]}]`)}
		prompt, err := loadFile(t, templateFile, "{{ messages[0].tool_calls[0].function.arguments }}").Render(t.Context(), chat)
		require.NoError(t, err)
		assert.Equal(t, want, prompt.Text)
	}
}

// The requests are fuzzed here, and the templates in package jinja.
func FuzzChat(f *testing.F) {
	const called = `[{"role": "developer", "content": "a"}, {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": [1e999]}"}}]},
		{"role": "tool", "content": "b"}]`
	var models []*Templates
	for i, name := range []string{"files", "named", "named-files", "plain"} {
		models = append(models, load(f, os.DirFS("testdata/models/"+name)))
		f.Add(uint8(i), []byte(called), []byte(`[{"type": "function", "function": {"name": "f"}}]`), false)
		f.Add(uint8(i), []byte(jsontree.Text(hello.Messages)), []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, model uint8, messages, tools []byte, continues bool) {
		chat := codecs.Chat{Messages: list(string(messages)), Tools: list(string(tools)), ContinueFinalMessage: continues}
		prompt, err := models[int(model)%len(models)].Render(t.Context(), chat)
		require.True(t, err == nil || v2.KindOf(err) == v2.Invalid, err)
		require.True(t, utf8.ValidString(prompt.Text), "%q", prompt.Text)
	})
}
