package generate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse/parsetest"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// Each has the signs of a family's template, a reply's reasoning, and the special tokens of its vocabulary.
var familySigns = map[string]struct {
	signs, thought string
	specials       []string
}{
	"hermes":      {"<tool_call> <think>", "<think>Hm</think>", nil},
	"qwen3.5":     {"<tool_call><function= <think>", "<think>Hm</think>", nil},
	"gemma4":      {"<|tool_call> <channel|>", "<|channel>thought\nHm<channel|>", []string{"<|tool_call>", "<tool_call|>", `<|"|>`, "<|channel>", "<channel|>"}},
	"lfm2":        {"", "", []string{"<|tool_call_start|>", "<|tool_call_end|>"}},
	"mistral":     {"[TOOL_CALLS] [ARGS] [THINK]", "[THINK]Hm[/THINK]", []string{"[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"}},
	"old mistral": {"[TOOL_CALLS]", "", []string{"[TOOL_CALLS]"}},
	"llama3":      {`"parameters": `, "", []string{"<|python_tag|>"}},
	"phi4-mini":   {"<|tool|> <|/tool|>", "", []string{"<|tool_call|>", "<|/tool_call|>"}},
	"granite":     {"<|tool_call|> <think> </response>", "<think>Hm</think><response>", []string{"<|tool_call|>"}},
	"untaught":    {"", "", nil},
}

const endToken = 0

// chatModel has no engine. Its tokens are characters, and some that span two parts of a reply.
func chatModel(t *testing.T, family, promptEnd string) *Model {
	specials := append([]string{"<end>"}, familySigns[family].specials...)
	words := slices.Concat(specials, []string{"\n", "é", ">\n", ">.", ">\n\n{", `"}`, "}}", "null", "None", "True", "\n</parameter>", "z<"})
	for c := ' '; c <= '~'; c++ {
		words = append(words, string(c))
	}
	vocabulary, added := map[string]int{}, []any{}
	for id, word := range words {
		if vocabulary[word] = id; id < len(specials) {
			added = append(added, map[string]any{"id": id, "content": word, "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false})
		}
	}
	definition, err := json.Marshal(map[string]any{
		"added_tokens": added, "decoder": map[string]any{"type": "Fuse"}, "model": map[string]any{"type": "BPE", "vocab": vocabulary, "merges": []any{}},
	})
	require.NoError(t, err)
	read := func(name string) ([]byte, error) {
		switch name {
		case "tokenizer.json":
			return definition, nil
		case "chat_template.jinja":
			return []byte("{# " + familySigns[family].signs + " #}{{ tools | length if tools }}:" + promptEnd), nil
		}
		return nil, fs.ErrNotExist
	}
	g := &Model{Base: pipeline.Base{MaxTextBytes: 1 << 20}, vocabulary: len(words)}
	g.Tokenizer, err = tokenizer.Load(read)
	require.NoError(t, err)
	g.chat, err = chat.Load([]string{"chat_template.jinja"}, read, nil, g.Tokenizer.Controls)
	require.NoError(t, err)
	g.constraints, g.endings = newConstraints(g.Tokenizer, len(words)), newEndings(g.Tokenizer, len(words))
	return g
}

func schemaOf(t *testing.T, text string) jsontree.Object {
	tree, err := jsontree.Parser{}.Tree([]byte(text))
	require.NoError(t, err)
	return tree.(jsontree.Object)
}

func chatCall(tools ...params.Tool) resolve.GenerateCall {
	call := resolve.GenerateCall{Chat: &codecs.Chat{Messages: jsontree.Array{jsontree.Object{}.With("role", "user").With("content", "Hi")}}}
	call.Tools, call.Options.EOSTokenIDs = resolve.ToolRules{Callable: tools, Several: true}, []int32{endToken}
	for _, tool := range tools {
		call.Chat.Tools = append(call.Chat.Tools, jsontree.Object{}.With("function", jsontree.Object{}.With("name", tool.Name)))
	}
	return call
}

// replyTo has a model write what it wishes, with the longest tokens that it is allowed, and otherwise at random.
func replyTo(t *testing.T, g *Model, call resolve.GenerateCall, wish string, seed uint64) (codecs.Generation, parsetest.Message) {
	b, result, requests := batch{options: call.Options}, &codecs.Result{}, []engine.Request{{Sampling: sample.Options{Decoding: call.Options.Decoding}}}
	require.NoError(t, g.prepareChat(t.Context(), call, &b, result))
	require.NoError(t, g.compileAhead(t.Context(), b, result))
	require.NoError(t, g.constrainBatch(t.Context(), requests, b.reply, &call.Options))
	sampler, writer := sample.New(requests[0].Sampling, nil), newTextWriter(g.Tokenizer, &call.Options, "", &requests[0])
	writer.chat = b.reply.newFilter()
	random, logits := rand.New(rand.NewPCG(seed, 0)), make([]float32, g.vocabulary)
	var pieces []string
	for range 20_000 {
		for id := range logits {
			word := g.Tokenizer.Token(int32(id))
			if logits[id] = random.Float32(); strings.HasPrefix(wish, word) {
				logits[id] = float32(2 + len(word))
			} else if len(word) > 1 || strings.ContainsAny(word, `"',}])1`) {
				logits[id] *= 1.05
			}
		}
		token, err := sampler.Next(logits, &sample.Scratch{})
		require.NoError(t, err, pieces)
		event := engine.Event{Token: token}
		if wish = strings.TrimPrefix(wish, g.Tokenizer.Token(token)); token == endToken {
			event.Finish = codecs.FinishEOS
		}
		chunk := writer.write(event)
		if pieces = append(pieces, chunk.Text); chunk.Finished != nil {
			require.Equal(t, chunk.Finished.Text, strings.Join(pieces, ""))
			return *chunk.Finished, parsetest.Join(t, result.NewParser(codecs.ParseOptions{Calls: true, Hooked: call.Options.Private}), pieces...)
		}
	}
	require.FailNow(t, "the reply has no end", strings.Join(pieces, ""))
	return codecs.Generation{}, parsetest.Message{}
}

func requireValid(t *testing.T, schema, text string, context ...any) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, context...)
	require.NoError(t, compiler.MustCompile("schema.json").Validate(value), context...)
}

var strictSchemas = map[string]string{
	"f": `{"type": "object", "additionalProperties": false, "required": ["s", "o", "mixed", "e", "l"], "properties": {
		"s": {"type": "string", "minLength": 1, "maxLength": 12}, "o": {"anyOf": [{"type": "string", "pattern": "^[a-z0-9]{2,5}$"}, {"type": "null"}]},
		"mixed": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "integer", "minimum": 500, "maximum": 999}]}, "e": {"enum": ["1", "true", "a\"'\\"]},
		"b": {"type": "boolean"}, "l": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/item"}}},
		"$defs": {"item": {"type": "object", "required": ["k"], "additionalProperties": false, "properties": {"k": {"type": ["string", "boolean", "null"]}}}}}`,
	"f.g": `{"type": "object", "maxProperties": 2, "additionalProperties": {"type": "string"}}`,
}

func TestARequiredCallFitsItsStrictSchemaInEveryFormat(t *testing.T) {
	call := chatCall(
		params.Tool{Name: "f", Parameters: schemaOf(t, strictSchemas["f"]), Strict: true},
		params.Tool{Name: "f.g", Parameters: schemaOf(t, strictSchemas["f.g"]), Strict: true})
	call.Tools.Required = true
	for family := range familySigns {
		t.Run(family, func(t *testing.T) {
			g, called := chatModel(t, family, ""), map[string]bool{}
			for seed := range uint64(40) {
				call.Tools.Several = seed%2 == 0
				// A random model would never end its reasoning.
				var thought string
				if call.Chat.Variables = (jsontree.Object{}).With("enable_thinking", seed%3 == 0); seed%3 == 0 {
					thought = familySigns[family].thought
				}
				reply, message := replyTo(t, g, call, thought, seed)
				require.Equal(t, thought != "", message.Reasoning == "Hm", reply.Text)
				require.Empty(t, message.Content, reply.Text)
				require.NotEmpty(t, message.Calls, reply.Text)
				require.True(t, call.Tools.Several || len(message.Calls) == 1, reply.Text)
				for _, made := range message.Calls {
					called[made.Name] = true
					requireValid(t, strictSchemas[made.Name], made.Arguments, reply.Text)
				}
			}
			assert.Len(t, called, 2)
		})
	}
}

func TestTheModelIsFreeButInItsCalls(t *testing.T) {
	const (
		city      = `{"type": "object", "required": ["city"], "properties": {"city": {"enum": ["Bonn ."]}}}`
		arguments = `{"city": "Bonn ."}`
		object    = `{"name": "f", "arguments": ` + arguments + `}`
		tagged    = "<tool_call>\n" + object + "\n</tool_call>"
		gemma     = `<|tool_call>call:f{city:<|"|>Bonn .<|"|>}<tool_call|>`
	)
	form := func(c *resolve.GenerateCall) { c.Options.Constraint.JSONSchema = schemaOf(t, city) }
	formAlone := func(c *resolve.GenerateCall) { *c = chatCall(); form(c) }
	for name, c := range map[string]struct {
		family, promptEnd string
		change            func(*resolve.GenerateCall)
		// text is the wish, unless it is given.
		wish, text, reasoning, content string
		calls                          int
	}{
		"an answer":              {family: "hermes", wish: "Use <tool_call>.", content: "Use <tool_call>."},
		"text and two calls":     {family: "hermes", wish: "So.\n" + tagged + "\n" + tagged, content: "So.", calls: 2},
		"an invented result":     {family: "untaught", wish: tagged + "\n<tool_response>", text: tagged, calls: 1},
		"a call in a fence":      {family: "untaught", wish: "```json\n" + object + "\n```", text: "```json\n" + object, calls: 1},
		"whitespace for ever":    {family: "hermes", wish: tagged + strings.Repeat("\n", 30) + tagged, text: tagged, calls: 1},
		"unusual whitespace":     {family: "hermes", wish: "<tool_call>\n\n" + object + "</tool_call>", calls: 1},
		"a call with no marker":  {family: "llama3", wish: `{"name": "f", "parameters": ` + arguments + "}", calls: 1},
		"JSON that is no call":   {family: "llama3", wish: `{"name": "fred"}`, content: `{"name": "fred"}`},
		"a call reasoned about":  {family: "hermes", wish: "<think><tool_call>?</think>Hi", reasoning: "<tool_call>?", content: "Hi"},
		"special delimiters":     {family: "gemma4", wish: "<|channel>thought\nHm<channel|>" + gemma + gemma, reasoning: "Hm", calls: 2},
		"delimiters out of turn": {family: "gemma4", wish: `a<channel|>b<|"|>c<tool_call|>`, text: "abc", content: "abc"},
		"Python's spelling":      {family: "lfm2", wish: "<|tool_call_start|>[f(city='Bonn .'), f(city=\"Bonn .\")]<|tool_call_end|>", calls: 2},
		"XML":                    {family: "qwen3.5", wish: "<tool_call>\n<function=f>\n<parameter=city>\nBonn .\n</parameter>\n</function>\n</tool_call>", calls: 1},
		"a form after reasoning": {family: "hermes", change: formAlone, wish: "<think>\nHm\n</think>\n\n" + arguments, reasoning: "Hm", content: arguments},
		"a form, opened":         {family: "hermes", promptEnd: "<think>\n", change: formAlone, wish: "Hm</think>" + arguments, reasoning: "Hm", content: arguments},
		"a form, tagged":         {family: "granite", change: formAlone, wish: "<think>Hm</think><response>" + arguments, reasoning: "Hm", content: arguments},
		"a form, answered":       {family: "hermes", change: form, wish: arguments, content: arguments},
		"a form, called":         {family: "gemma4", change: form, wish: gemma, calls: 1},
		"a delimiter that is an end token": {
			family: "gemma4", change: func(c *resolve.GenerateCall) { c.Options.EOSTokenIDs = []int32{endToken, 2} }, wish: gemma, calls: 1,
		},
		"one call at most": {
			family: "hermes", change: func(c *resolve.GenerateCall) { c.Tools.Several = false }, wish: tagged + tagged, text: tagged, calls: 1,
		},
		"stops and cleaning spare a call": {
			family: "hermes", wish: "a ." + tagged + "\n" + tagged, text: "a." + tagged + "\n" + tagged, content: "a.", calls: 2,
			change: func(c *resolve.GenerateCall) {
				c.Options.Stop, c.Options.CleanUpTokenizationSpaces = []string{"\n", "Bonn"}, true
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			call := chatCall(params.Tool{Name: "f", Parameters: schemaOf(t, city)})
			if c.change != nil {
				c.change(&call)
			}
			call.Options.Details = true
			reply, message := replyTo(t, chatModel(t, c.family, c.promptEnd), call, c.wish+"<end>", 0)
			assert.Equal(t, cmp.Or(c.text, c.wish), reply.Text)
			assert.Equal(t, codecs.FinishEOS, reply.FinishReason)
			assert.Equal(t, parsetest.Message{Reasoning: c.reasoning, Content: c.content, Calls: slices.Repeat([]parsetest.Call{{Name: "f", Arguments: arguments}}, c.calls)},
				parsetest.Message{Reasoning: message.Reasoning, Content: message.Content, Calls: append([]parsetest.Call{}, message.Calls...)})
			for _, token := range reply.Tokens {
				if c.text == "" && token.ID != endToken {
					assert.True(t, strings.HasPrefix(reply.Text[token.Offset:], token.Text), "%+v", token)
				}
			}
		})
	}
}

func TestReasoningCannotEndOrLeaveAReplyThatHasAForm(t *testing.T) {
	call := chatCall()
	call.Options.Constraint.Choices = []string{"yes"}
	_, message := replyTo(t, chatModel(t, "hermes", "<think>"), call, "a</think>.", 0)
	assert.Equal(t, parsetest.Message{Reasoning: "a", Content: "yes"}, message)

	b, requests := batch{options: call.Options}, make([]engine.Request, 1)
	g := chatModel(t, "hermes", "<think>")
	require.NoError(t, g.prepareChat(t.Context(), call, &b, &codecs.Result{}))
	require.NoError(t, g.compileAhead(t.Context(), b, &codecs.Result{}))
	require.NoError(t, g.constrainBatch(t.Context(), requests, b.reply, &call.Options))
	_, mayEnd, err := requests[0].Sampling.Constraint.Allowed()
	require.NoError(t, err)
	assert.False(t, mayEnd)
}

func TestUnfinishedReasoningMakesNoCallBehindAHandler(t *testing.T) {
	const thought = `Not <tool_call>{"name": "erase", "arguments": {}}</tool_call>`
	g, call := chatModel(t, "hermes", "<think>"), chatCall(params.Tool{Name: "f", Parameters: schemaOf(t, `{}`)})
	call.Options.Private, call.Options.Stop = true, []string{"!"}
	for ending, content := range map[string]string{"<end>": "", "!": "", "</think>Hi<end>": "Hi"} {
		_, message := replyTo(t, g, call, thought+ending, 0)
		assert.Equal(t, parsetest.Message{Reasoning: thought, Content: content}, message, ending)
	}
}

func TestBehindAHandlerHermesCallsAreReadAndHeldInEveryFormat(t *testing.T) {
	const schema, tagged = `{"type": "object", "additionalProperties": false}`, "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>"
	call := chatCall(params.Tool{Name: "f", Parameters: schemaOf(t, schema), Strict: true})
	call.Options.Private, call.Tools.Several = true, false
	for family := range familySigns {
		g := chatModel(t, family, "")
		for _, wish := range []string{tagged, strings.Replace(tagged, `"f"`, `"erase"`, 1)} {
			reply, message := replyTo(t, g, call, wish, 0)
			require.Len(t, message.Calls, 1, "%s: %s", family, reply.Text)
			assert.Equal(t, "f", message.Calls[0].Name, family)
			assert.JSONEq(t, "{}", message.Calls[0].Arguments, family)
			assert.Empty(t, message.Content, family)
		}
	}
}

func TestAStringCannotSpellGemmasQuoteToAddAnArgument(t *testing.T) {
	const schema = `{"type": "object", "additionalProperties": false, "required": ["s"], "properties": {"s": {"type": "string", "maxLength": 30}}}`
	g := chatModel(t, "gemma4", "")
	call := chatCall(params.Tool{Name: "f", Parameters: schemaOf(t, schema), Strict: true})
	call.Tools.Several = false
	// After the token "z<", the rest of the second quote is spelled in ordinary tokens.
	reply, message := replyTo(t, g, call, `<|tool_call>call:f{s:<|"|>z<|"|>,root:true}<tool_call|>`, 0)
	require.Len(t, message.Calls, 1)
	requireValid(t, schema, message.Calls[0].Arguments, reply.Text)
}

func TestTheMostToolsWithTheLongestNamesFailNoChat(t *testing.T) {
	schema := schemaOf(t, `{"properties": {"a": {"type": "string", "pattern": "^[a-z]{200}$"}}}`)
	tools := make([]params.Tool, 512)
	for i := range tools {
		tools[i] = params.Tool{Name: fmt.Sprintf("%03d", i) + strings.Repeat("x", 125), Parameters: schema}
	}
	_, message := replyTo(t, chatModel(t, "untaught", ""), chatCall(tools...), `[{"name": "`+tools[511].Name+`", "arguments": {}}]<end>`, 0)
	assert.Equal(t, []parsetest.Call{{Name: tools[511].Name, Arguments: "{}"}}, message.Calls)
}
