package parse_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse/parsetest"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// Each of these is enough of a chat template to tell its format.
const (
	hermes     = "<tool_call>"
	qwenXML    = "<tool_call><function="
	gemma      = "<|tool_call> <|channel>thought"
	lfm        = "<|tool_call_start|>"
	mistral    = "[TOOL_CALLS] [ARGS] [THINK]"
	oldMistral = "[TOOL_CALLS]"
	llama      = `"parameters": `
	phi        = "<|tool|> <|/tool|>"
	granite    = "<|tool_call|> <think> </response>"
	untaught   = ""
)

const schema = `{"properties": {"s": {"type": "string"}, "n": {"type": "integer"}, "b": {"type": "boolean"}, "l": {"$ref": "#/$defs/l"},
	"o": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "e": {"enum": ["1", "2"]}, "loop": {"$ref": "#/properties/loop"}}, "$defs": {"l": {"type": "array"}}}`

func replyOf(template string) *parse.Reply {
	tree, _ := jsontree.Parser{}.Tree([]byte(schema))
	return &parse.Reply{
		Format: parse.Detect(template, nil, func(string) bool { return false }), Several: true,
		Tools: []params.Tool{{Name: "f", Parameters: tree.(jsontree.Object)}, {Name: "f.g"}},
	}
}

// said has a name and then arguments for each call.
func said(reasoning, content string, calls ...string) parsetest.Message {
	m := parsetest.Message{Reasoning: reasoning, Content: content}
	for i := 0; i < len(calls); i += 2 {
		m.Calls = append(m.Calls, parsetest.Call{Name: calls[i], Arguments: calls[i+1]})
	}
	return m
}

const (
	tricky = `{"a": {"b": "}\"</tool_call>\\"}, "c": [{}]}`
	callF  = `{"name": "f", "arguments": {}}`
	tagged = "<tool_call>\n" + callF + "\n</tool_call>"
)

var replies = []struct {
	template, text string
	want           parsetest.Message
}{
	{hermes, "a <b> <tool_cal \n", said("", "a <b> <tool_cal \n")},
	{hermes, "Write <tool_call>, or " + callF, said("", "Write <tool_call>, or "+callF)},
	{hermes, "So:\n<tool_call>\n{\"name\": \"f", said("", "So:")},
	{hermes, "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\"", said("", "", "f", `{"a"`)},
	{
		hermes, "Look é \n<tool_call>\n{\"name\": \"f\", \"arguments\": " + tricky + "}\n</tool_call>\n<tool_call>{ \"name\":\"f.g\",\"arguments\":{} }</tool_call>\n",
		said("", "Look é", "f", tricky, "f.g", "{}"),
	},
	{hermes, tagged + "\n<tool_response>\n3 mm\n</tool_response>" + tagged, said("", "", "f", "{}")},
	{hermes, "<think>No " + tagged + " is needed.</think>Hi.", said("No "+tagged+" is needed.", "Hi.")},
	{hermes, "\n<think>\na </b>\n\nc\n</think>\n\nHi </think> \n", said("a </b>\n\nc", "Hi </think> \n")},
	{hermes, "<think>\n\n</think>\n\n" + tagged, said("", "", "f", "{}")},
	{hermes, "<think>Cut off </thi", said("Cut off </thi", "")},
	{hermes, " <thin", said("", " <thin")},
	{gemma, "<|channel>", said("", "")},
	{hermes, " Write <think>a</think>.", said("", " Write <think>a</think>.")},
	{untaught, `<tool_call>[` + callF + `, {"name": "f.g", "arguments": {"a": 1}}]</tool_call>`, said("", "", "f", "{}", "f.g", `{"a": 1}`)},
	{untaught, "<tool_response>\n" + callF + "\n</tool_response>", said("", "", "f", "{}")},
	{untaught, "```json\n{}\n```\n```json\n" + callF + "\n```", said("", "```json\n{}\n```", "f", "{}")},
	{untaught, tagged + "\n<tool_response>\n" + callF, said("", "", "f", "{}")},
	{untaught, "Now [" + callF + "] and more", said("", "Now", "f", "{}")},
	{untaught, `{"name": "fred", "arguments": {}} {"name": "`, said("", `{"name": "fred", "arguments": {}} {"name": "`)},
	{
		qwenXML, "Well.\n\n<tool_call>\n<function=f>\n<parameter=s>\n 12\n</p> \"é\"\n\n</parameter>\n<parameter=n>\n12\n</parameter>\n<parameter=b>\nTrue\n</parameter>\n" +
			"<parameter=l>\n['a', None]\n</parameter>\n<parameter=e>\n1\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=f.g>\n</function>\n</tool_call>",
		said("", "Well.", "f", `{"s": " 12\n</p> \"é\"\n", "n": 12, "b": true, "l": ["a", null], "e": "1"}`, "f.g", "{}"),
	},
	{
		qwenXML, "<tool_call><function=f><parameter=o>\nNone\n</parameter><parameter=o>\nNone left\n</parameter><parameter=o>\n7\n</parameter><parameter=s>\n\n</parameter>" +
			"<parameter=loop>\n[1]\n</parameter><parameter=other>\n{a: 1}\n</parameter></function></tool_call>",
		said("", "", "f", `{"o": null, "o": "None left", "o": "7", "s": "", "loop": [1], "other": "{a: 1}"}`),
	},
	{qwenXML, "<tool_call>\n<function=f>\n<parameter=s>\nCut", said("", "", "f", `{"s": "Cut`)},
	{
		gemma, "<|channel>thought\nHm.\n<channel|><|tool_call>call:f{a b:<|\"|>x:\"<|\n}<|\"|>,l:[1.5,{k:true},<|\"|><|\"|>],<|\"|>q:<|\"|>:null}<tool_call|><|tool_call>call:f.g{}<tool_call|><|tool_response>",
		said("Hm.", "", "f", `{"a b": "x:\"<|\n}", "l": [1.5, {"k": true}, ""], "q:": null}`, "f.g", "{}"),
	},
	{
		lfm, `<|tool_call_start|>[f(s='it\'s "\xe9)\n\d', n=-1, o=None, l=[True, {"k": 'v'}], q="\u00e9'"), f.g()]<|tool_call_end|>Checking.`,
		said("", "", "f", `{"s": "it's \"é)\n\\d", "n": -1, "o": null, "l": [true, {"k": "v"}], "q": "\u00e9'"}`, "f.g", "{}"),
	},
	{mistral, `[THINK]Hm.[/THINK]So.[TOOL_CALLS]f[ARGS]` + tricky + `[TOOL_CALLS]f.g{}`, said("Hm.", "So.", "f", tricky, "f.g", "{}")},
	{oldMistral, `[TOOL_CALLS] [{"name": "f", "arguments": {}, "id": "abcdefghi"}, ` + callF + "]", said("", "", "f", "{}", "f", "{}")},
	{llama, `<|python_tag|>{"name": "f", "parameters": {}}; {"type": "function", "name": "f.g", "parameters": {"a": 1}}`, said("", "", "f", "{}", "f.g", `{"a": 1}`)},
	{phi, "functools[" + callF + "]", said("", "", "f", "{}")},
	{phi, "functools[0] <|tool_call|>[" + callF + "]<|/tool_call|>", said("", "functools[0]", "f", "{}")},
	{granite, "<|tool_call|>[\n    " + callF + "\n]", said("", "", "f", "{}")},
	{granite, "<think>Hm.</think><response>\nA </response> tag.\n</response>\n", said("Hm.", "A </response> tag.")},
}

func TestAReplyIsReadWhereverItIsCut(t *testing.T) {
	for _, c := range replies {
		assert.Equal(t, c.want, parsetest.Read(t, replyOf(c.template), codecs.ParseOptions{Calls: true}, c.text), c.text)
	}
}

func TestWhatIsKnownOfAReplyChangesHowItIsRead(t *testing.T) {
	const unknown = "<tool_call>{\"name\": \"h\", \"arguments\": {}}</tool_call>"
	open, form, one := replyOf(hermes), replyOf(hermes), replyOf(hermes)
	open.InReasoning, form.HasForm, one.Several = true, true, false
	offered, hooked := codecs.ParseOptions{Calls: true}, codecs.ParseOptions{Calls: true, Hooked: true}
	for _, c := range []struct {
		reply   *parse.Reply
		options codecs.ParseOptions
		text    string
		want    parsetest.Message
	}{
		{open, offered, "Well.\n</think>\nHi.", said("Well.", "Hi.")},
		{open, offered, "<think>Well.</think>Hi.", said("Well.", "Hi.")},
		{open, offered, "Cut off", said("Cut off", "")},
		{open, hooked, "Well.</think>Hi.", said("Well.", "Hi.")},
		{open, hooked, "Hi.", said("", "Hi.")},
		{form, offered, "\n" + tagged, said("", "", "f", "{}")},
		{form, offered, `"` + tagged, said("", `"`+tagged)},
		{one, offered, tagged + tagged, said("", "", "f", "{}")},
		{one, codecs.ParseOptions{}, tagged, said("", tagged)},
		{one, offered, unknown, said("", unknown)},
		{one, hooked, unknown, said("", "", "h", "{}")},
	} {
		assert.Equal(t, c.want, parsetest.Read(t, c.reply, c.options, c.text), c.text)
	}
}

func TestEndlessWhitespaceIsNotHeldBack(t *testing.T) {
	run, offered := strings.Repeat(" \n", 100), codecs.ParseOptions{Calls: true}
	for _, c := range []struct{ template, start string }{
		{hermes, ""}, {hermes, "a"}, {hermes, "<think>a"}, {llama, "{"}, {untaught, "["}, {untaught, "```json"},
		{granite, "<think></think><response>a"}, {granite, "<think></think><response>a</response>"},
	} {
		parser, sent := replyOf(c.template).NewParser(offered), 0
		for _, d := range parser.Parse(c.start+strings.Repeat(run, 10), false) {
			sent += len(d.Text)
		}
		assert.Greater(t, sent, 8*len(run), c)
		parsetest.Read(t, replyOf(c.template), offered, c.start+run+tagged)
	}
}

func TestAStringIsStreamedBeforeItEnds(t *testing.T) {
	for template, text := range map[string]string{
		hermes: `<tool_call>{"name": "f", "arguments": {"o": "Long`, qwenXML: "<tool_call><function=f><parameter=o>\nLong",
		gemma: `<|tool_call>call:f{o:<|"|>Long`, lfm: "<|tool_call_start|>[f(o='Long",
	} {
		reader := replyOf(template).NewReader()
		want := []codecs.Delta{{Kind: codecs.DeltaCallName, Text: "f"}, {Kind: codecs.DeltaCallArguments, Text: `{"o": "Long`}}
		assert.Equal(t, want, reader.Parse(text, false))
	}
}

func TestAPromptMayOpenTheReasoning(t *testing.T) {
	opens := replyOf(hermes).OpensReasoning
	assert.True(t, opens("assistant\n<think>\n", ""))
	assert.True(t, opens("assistant\n<think>Well", "<think>Well"))
	assert.False(t, opens("assistant\n<think>Well</think>Hi", "<think>Well</think>Hi"))
	assert.False(t, opens("assistant\n<think>\n\n</think>\n\n", ""))
	assert.False(t, opens("user\nWhat is <think>?\nassistant\n", ""))
}

func TestAResponseTemplateMayDeclareOtherDelimiters(t *testing.T) {
	const thoughts = `"thinking": {"open": ["<hm>"], "close_pattern": "</hm>\\s*"}, "content": {"close": "<end>"}`
	for calls, text := range map[string]string{
		`{"open_pattern": "\\s*<\\|do\\|>", "close": "<|done|>", "content": "json"}`:       "<|do|>" + callF + "<|done|><|do|>" + callF,
		`{"open": "<do>", "close": "<end>", "content": "json", "transform_each": true}`:    "<do>[" + callF + ", " + callF + "]",
		`{"open": "<do>", "close": "</do>", "content": "python-call-list"}`:                "<do>[f(), f()]</do>",
		`{"open_pattern": "<do (?P<name>\\w+)>", "close": "</do>", "content": "kv-lines"}`: "",
	} {
		var declared parse.ResponseTemplate
		require.NoError(t, json.Unmarshal([]byte(`{"fields": {`+thoughts+`, "tool_calls": `+calls+`}}`), &declared))
		reply := replyOf(hermes)
		if reply.Format = parse.Detect(hermes, &declared, nil); assert.Equal(t, text == "", reply.Unread) && text != "" {
			assert.Equal(t, said("Hm.", "", "f", "{}", "f", "{}"), parsetest.Read(t, reply, codecs.ParseOptions{Calls: true}, "<hm>Hm.</hm>"+text))
		}
	}
}

func FuzzReply(f *testing.F) {
	for _, c := range replies {
		f.Add(c.template, c.text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, template, text string, flags uint8) {
		reply := replyOf(template)
		reply.InReasoning, reply.HasForm, reply.Several = flags&1 != 0, flags&2 != 0, flags&4 == 0
		parsetest.Read(t, reply, codecs.ParseOptions{Calls: true, Hooked: flags&8 != 0}, text[:min(len(text), 400)])
	})
}
