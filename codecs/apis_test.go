package codecs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

const (
	inferPath       = "/v2/models/m/infer"
	completionsPath = "/v1/completions"
	chatPath        = "/v1/chat/completions"
)

// bodies are one request to each API that continues a text. %[1]s is the text,
// and %[2]s the members of an object of parameters, of which there must be one.
var bodies = map[string]string{
	inferPath:       `{"inputs": [{"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": [%s]}], "parameters": {%s}}`,
	"/generate":     `{"inputs": %s, "parameters": {%s}}`,
	"/":             `{"inputs": %s, "parameters": {%s}}`,
	completionsPath: `{"prompt": %s, %s}`,
}

func everyBody() map[string]string {
	all := maps.Clone(bodies)
	maps.Copy(all, chatBodies)
	return all
}

func asJSON(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func TestTheSameParametersMakeTheSameCallOnEveryAPI(t *testing.T) {
	// These settle all that the APIs have defaults of their own for.
	always := map[string][]any{
		"max_new_tokens": {1, 20}, "do_sample": {true}, "top_k": {0, 7}, "seed": {0, uint64(1) << 63},
		"return_full_text": {true, false}, "include_stop_str_in_output": {true, false},
	}
	sometimes := map[string][]any{
		"temperature": {0, 0.7, 2}, "top_p": {0, 0.9, 1}, "min_p": {0.1}, "typical_p": {0.5}, "min_new_tokens": {1}, "max_time": {0.5},
		"repetition_penalty": {1.2}, "frequency_penalty": {-1, 0.5}, "presence_penalty": {2}, "no_repeat_ngram_size": {3},
		"stop": {[]string{"\n"}, []string{"é", "\r\n"}}, "eos_token_id": {2, []int{2, 3}}, "stop_token_ids": {[]int{4}},
		"logit_bias": {map[string]int{"5": -100}}, "bad_words_ids": {[][]int{{1, 2}}}, "suppress_tokens": {[]int{9}},
		"truncate": {true, 5}, "best_of": {1, 3}, "num_return_sequences": {1}, "ignore_eos": {false},
		"json_schema": {map[string]any{"type": "integer"}}, "num_beams": {1},
	}
	s, random := newServer(t, codecs.TaskTextGeneration, nil), rand.New(rand.NewPCG(1, 2))
	allowlist := params.ScopeOf(codecs.TaskTextGeneration, codecs.Limits{}).Allowlist
	all := everyBody()
	for range 200 {
		chosen := map[string]any{}
		for _, p := range params.Table {
			if values := slices.Concat(always[p.Name], sometimes[p.Name]); len(always[p.Name]) > 0 || len(values) > 0 && random.IntN(4) == 0 {
				chosen[p.Name] = pick(random, values)
			}
		}
		if chosen["temperature"] == 0 {
			delete(chosen, "best_of")
		}
		var want *resolve.GenerateCall
		for _, path := range slices.Sorted(maps.Keys(all)) {
			if chatBodies[path] != "" && chosen["return_full_text"] == true {
				continue
			}
			// Each API gets other aliases, and some values as JSON text.
			var members []string
			for _, name := range slices.Sorted(maps.Keys(chosen)) {
				value := asJSON(t, chosen[name])
				if random.IntN(3) == 0 {
					value = asJSON(t, value)
				}
				spellings := append([]string{name}, allowlist[name].Aliases...)
				if chatBodies[path] != "" {
					spellings = slices.DeleteFunc(spellings, func(spelling string) bool { return spelling == "echo" })
				}
				members = append(members, fmt.Sprintf("%q: %s", pick(random, spellings), value))
			}
			body := fmt.Sprintf(all[path], `"Hi"`, strings.Join(members, ", "))
			call := s.accept(t, path, body)
			call.Options.LateStops = nil // Here alone an alias means more than its name.
			if call.Chat != nil {        // A template adds the special tokens, and Anthropic's length yields to the context.
				require.Equal(t, path == messagesPath, call.Options.LengthIsDefault, body)
				call.Chat, call.Tools, call.Texts = nil, resolve.ToolRules{}, promptsOf(call)
				call.Options.NoSpecialTokens, call.Options.LengthIsDefault = false, false
			}
			if want == nil {
				want = &call
			} else {
				require.Equal(t, *want, call, "%s %s", path, body)
			}
		}
	}
}

// stringsIn gathers the strings under a key, at any depth.
func stringsIn(value any, key string) (found []string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			found = append(found, stringsIn(item, key)...)
		}
	case map[string]any:
		if text, ok := v[key].(string); ok {
			return []string{text}
		}
		found = stringsIn(slices.Collect(maps.Values(v)), key)
	}
	return found
}

func TestAnyTextComesBackAsItWasSent(t *testing.T) {
	pieces := []string{"a", " ", "\r\n", "\n\n", "data: ", `"`, `\`, `\u0085`, "\x00", "\x1c", "\x7f", "\u0085", "\u2028", "\uFEFF", "é", "😀", "<&>", "[1]", "{}"}
	s, random := newServer(t, codecs.TaskTextGeneration, v2.Parameters{"return_full_text": false}), rand.New(rand.NewPCG(3, 4))
	// These end a line for Python's str.splitlines, by which httpx reads a stream.
	endsLine := func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) }
	for range 200 {
		var built strings.Builder
		for range 1 + random.IntN(6) {
			built.WriteString(pick(random, pieces))
		}
		text := built.String()
		for _, c := range []struct{ path, like, more, key string }{
			{"/generate", "/generate", "", "generated_text"},
			{"/generate_stream", "/generate", "", "text"},
			{"/", "/", "", "generated_text"},
			{completionsPath, completionsPath, "", "text"},
			{completionsPath, completionsPath, `, "stream": true`, "text"},
		} {
			reply := s.post(c.path, fmt.Sprintf(bodies[c.like], asJSON(t, text), `"seed": 1`+c.more))
			first := reply.Body.String()
			if event, isStream := strings.CutPrefix(first, "data: "); isStream {
				first = strings.FieldsFunc(event, endsLine)[0]
			}
			var value any
			require.NoError(t, json.Unmarshal([]byte(first), &value), first)
			require.Equal(t, []string{text}, stringsIn(value, c.key), c)
		}

		s.deltas = []codecs.Delta{{Text: text}}
		for path, event := range map[string]string{responsesPath: "response.output_text.done", messagesPath: "content_block_delta"} {
			whole := s.post(path, fmt.Sprintf(chatBodies[path], asJSON(t, text), `"seed": 1`)).Body.String()
			_, rest, _ := strings.Cut(s.post(path, fmt.Sprintf(chatBodies[path], asJSON(t, text), `"stream": true`)).Body.String(), "event: "+event+"\ndata: ")
			for _, said := range []string{whole, strings.FieldsFunc(rest, endsLine)[0]} {
				var value any
				require.NoError(t, json.Unmarshal([]byte(said), &value), said)
				require.Equal(t, []string{text}, stringsIn(value, "text"), path)
			}
		}

		var reply struct{ Outputs []struct{ Data []any } }
		require.NoError(t, json.Unmarshal(s.post(inferPath, fmt.Sprintf(bodies[inferPath], asJSON(t, text), "")).Body.Bytes(), &reply))
		require.Equal(t, []any{text}, reply.Outputs[1].Data)
		require.JSONEq(t, `[{"generated_text": `+asJSON(t, text)+`}]`, reply.Outputs[0].Data[0].(string))
	}
}

func TestRequestsAsPeopleWriteThem(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	all := everyBody()
	all["/generate_stream"], all["/predict"], all["/models/m"] = bodies["/"], bodies["/"], bodies["/"]
	for path, form := range all {
		t.Run(path, func(t *testing.T) {
			body := fmt.Sprintf(form, `"Hi"`, `"seed": 1, "max_tokens": 5`)
			want := s.accept(t, path, body)
			for _, contentType := range []string{"application/x-www-form-urlencoded", "text/plain", "Application/JSON; charset=UTF-8"} {
				assert.Equal(t, want, s.accept(t, path, body, "Content-Type", contentType))
			}
			assert.Equal(t, want, s.accept(t, path+"/", body))
			assert.Equal(t, want, s.accept(t, "http://localhost/"+path, body))
			assert.Equal(t, want, s.accept(t, path, "\uFEFF"+strings.ReplaceAll(body, ", ", ",\r\n\t")+"\r\n"))
			assert.Equal(t, want, s.accept(t, path, fmt.Sprintf(form, `"Hi"`, `"seed": "1", "max_tokens": 5.0, "stop": null`)))

			for cause, bad := range map[string]string{
				"not a form":                    "inputs=Hi",
				"trailing comma":                fmt.Sprintf(form, `"Hi"`, `"seed": 1,`),
				"double quotes":                 strings.ReplaceAll(body, `"`, "'"),
				"UTF-16":                        "\xff\xfe" + strings.Join(strings.Split(body, ""), "\x00") + "\x00",
				"temperature: must be a number": fmt.Sprintf(form, `"Hi"`, `"temperature": "0,7"`),
			} {
				reply := s.post(path, bad)
				assert.Contains(t, []int{http.StatusBadRequest, http.StatusUnprocessableEntity}, reply.Code, cause)
				if path != inferPath || cause != "not a form" {
					assert.Contains(t, reply.Body.String(), cause)
				}
			}
		})
	}
}

func TestAnAPIsOwnFlagsTakeEverySpellingThatParametersDo(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	assert.Contains(t, s.post("/", `{"inputs": "Hi", "stream": "True", "parameters": {"details": 1}}`).Body.String(), `"input_length":1`)
	assert.True(t, s.accept(t, "/generate", `{"inputs": "Hi", "parameters": {"do_sample": "false", "top_k": 5}}`).Options.DoSample)
	assert.Equal(t, 2, s.accept(t, completionsPath, `{"prompt": "Hi", "logprobs": 2.0}`).Options.TopTokens)
	assert.Contains(t, s.post(chatPath, `{"messages": [{"role": "user", "content": "Hi"}], "echo": "true"}`).Body.String(), "echo: ")

	s = newServer(t, codecs.TaskTextRanking, nil)
	s.accept(t, "/rerank", `{"query": "q", "texts": ["a"], "raw_scores": "false"}`)
	assert.Equal(t, "sigmoid", s.encoded.Parameters["function_to_apply"])
}

func TestAQueryStringIsReadOrReported(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	assert.Empty(t, s.post("/?max_new_tokens=3", `{"inputs": "Hi"}`).Header().Get("X-Warnings"))
	assert.Equal(t, 3, s.call.Options.MaxNewTokens)
	for _, path := range []string{"/", "/generate", completionsPath} {
		warnings := s.post(path+"?max_new_tokens=3", fmt.Sprintf(bodies[path], `"Hi"`, `"colour": 1`)).Header().Get("X-Warnings")
		assert.Regexp(t, `^the query string had no effect.*; unknown parameter "colour"`, warnings, path)
	}
}

func TestOpenAIsSeedsMayBeNegative(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	assert.Equal(t, uint64(1<<64-5), s.accept(t, completionsPath, `{"prompt": "Hi", "seed": -5}`).Options.Seed)
}

func TestJSONInAStringMayComeFromAWindowsFile(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	for name, value := range map[string]string{
		"json_schema": `{"type": "null"}`, "grammar": `{"type": "regex", "value": "a"}`, "stop": `["a", "b"]`,
		"logit_bias": `{"1": 2}`, "extra": `{"top_k": 3}`, "tools": `[{"function": {"name": "f"}}]`,
	} {
		with := func(text string) resolve.GenerateCall {
			return s.accept(t, inferPath, fmt.Sprintf(bodies[inferPath], `"Hi"`, fmt.Sprintf(`"seed": 1, %q: %s`, name, asJSON(t, text))))
		}
		assert.Equal(t, with(value), with("\uFEFF"+value+"\r\n"), name)
	}
}

func TestMessagesUseTheCallersSpelling(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	for path, form := range bodies {
		for members, want := range map[string]string{
			`"n": 2, "do_sample": false`:                                  `"(Input validation error: )?n: `,
			`"num_return_sequences": 2, "do_sample": false`:               `num_return_sequences: `,
			`"min_tokens": 9, "max_output_tokens": 3`:                     `min_tokens: 9 exceeds max_output_tokens, which is 3`,
			`"guided_regex": "a", "ignore_eos_token": 1`:                  `ignore_eos_token cannot be combined with guided_regex`,
			`"grammar": {"type": "regex", "value": "a"}, "choice": ["a"]`: `grammar cannot be combined with choice:`,
			`"max_tokens": 1, "max_new_tokens": 2`:                        `max_new_tokens is 2 .* but max_tokens is 1`,
			`"max_tokens": "max_new_tokens"`:                              `max_tokens: must be .*, not \\"max_new_tokens\\"`,
		} {
			assert.Regexp(t, want, s.post(path, fmt.Sprintf(form, `"Hi"`, members)).Body.String(), path)
		}
	}
	for body, want := range map[string]string{
		`{"prompt": "Hi", "n": 2, "do_sample": false}`:                      `"param":"n"`,
		`{"prompt": "Hi", "response_format": {"type": "json", "value": 1}}`: `"response_format: must be an object with a type of json, json_schema or regex`,
		`{"prompt": [` + strings.Repeat(`"a",`, 1024) + `"a"]}`:             `"prompt has 1025 texts`,
	} {
		assert.Contains(t, s.post(completionsPath, body).Body.String(), want)
	}
	reply := s.post(completionsPath, `{"prompt": "Hi", "max_tokens": 2, "max_length": 9}`)
	assert.Equal(t, "max_length had no effect: max_tokens takes precedence", reply.Header().Get("X-Warnings"))
}

func TestEveryAPIRefusesWhatItWouldNotApply(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	for path, form := range everyBody() {
		for name, value := range map[string]string{"guided_grammar": `"a"`, "use_beam_search": "true", "max_new_token": "3", "adapter_id": `"a"`} {
			reply := s.post(path, fmt.Sprintf(form, `"Hi"`, fmt.Sprintf("%q: %s", name, value)))
			assert.Contains(t, []int{400, 422}, reply.Code, path)
			assert.Contains(t, reply.Body.String(), name, path)
		}
		options := s.accept(t, path, fmt.Sprintf(form, `"Hi"`, `"n": 1, "use_beam_search": false, "user": "u", "bad_words": ["a"], "truncate_prompt_tokens": -1`)).Options
		assert.Equal(t, []any{[]string{"a"}, true, 0}, []any{options.BadTexts, options.Truncate, options.TruncateTo}, path)
	}
	assert.Contains(t, s.post("/generate", `{"inputs": "Hi", "max_new_tokens": 3}`).Body.String(), "misplaced parameter")
	assert.Contains(t, s.post(completionsPath, `{"prompt": "Hi", "extra_body": {"top_k": 3}}`).Body.String(), "send its members as parameters")
	assert.Equal(t, 2, s.accept(t, completionsPath, `{"prompt": "Hi", "n": 2, "best_of": 2, "temperature": 0}`).Options.NumReturnSequences)
}

func TestGenerateSaysWhyItEndedAndTakesTritonsBody(t *testing.T) {
	s, body := newServer(t, codecs.TaskTextGeneration, nil), `{"text_input": "Hi", "max_tokens": 3, "bad_words": "", "stop_words": ""}`
	assert.Equal(t, 3, s.accept(t, "/v2/models/m/generate", body).Options.MaxNewTokens)
	for _, path := range []string{"/v2/models/m/generate", "/v2/models/m/generate_stream"} {
		assert.Equal(t, 1, strings.Count(s.post(path, body).Body.String(), `"finish_reason":"length"`), path)
	}
}

func TestAnotherTasksParameterIsNotCalledUnknown(t *testing.T) {
	s := newServer(t, codecs.TaskText2Text, nil)
	warnings := func(value string) string {
		return s.post("/generate", `{"inputs": "Hi", "parameters": {"return_full_text": `+value+`}}`).Header().Get("X-Warnings")
	}
	assert.Equal(t, `parameter "return_full_text" does not apply to this model's task, text2text-generation`, warnings("true"))
	assert.Empty(t, warnings("false"))
}

func TestTGIsFormsOfAChat(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	reply := s.post(chatPath, `{"model": "tgi", "messages": [{"role": "user", "content": "Hi", "name": null, "tool_calls": null}],
		"tool_choice": "f", "tools": [{"type": "function", "function": {"name": "f", "arguments": {"required": ["city"]}}}]}`)
	assert.Contains(t, reply.Body.String(), `"system_fingerprint":"ortserve-1.0-cpu"`)
	assert.JSONEq(t, `[{"role": "user", "content": "Hi"}]`, jsontree.Text(s.call.Chat.Messages))
	assert.JSONEq(t, `{"required":["city"]}`, jsontree.Text(s.call.Tools.Callable[0].Parameters))

	assert.Contains(t, s.post("/", `{"inputs": [{"role": "user", "content": "Hi"}]}`).Body.String(), chatPath)
}

func TestOpenAIKeepsTheOrderOfKeys(t *testing.T) {
	const schema = `{"required":["a"],"properties":{"z":{"const":1.50},"a":{}}}`
	const tools = `[{"function":{"parameters":` + schema + `,"name":"f"},"type":"function"}]`
	const format = `"response_format": {"type": "json_schema", "json_schema": {"schema": ` + schema + `}}`
	s := newServer(t, codecs.TaskTextGeneration, nil)
	s.accept(t, chatPath, `{"messages": `+greeting+`, "tools": `+tools+`, "documents": [`+schema+`], "chat_template_kwargs": `+schema+`, `+format+`}`)
	assert.Equal(t, tools, jsontree.Text(s.call.Chat.Tools))
	for _, tree := range []any{s.call.Chat.Documents[0], s.call.Chat.Variables, s.call.Options.Constraint.JSONSchema} {
		assert.Equal(t, schema, jsontree.Text(tree))
	}
	assert.Equal(t, schema, jsontree.Text(s.accept(t, completionsPath, `{"prompt": "Hi", `+format+`}`).Options.Constraint.JSONSchema))
}

func TestTokenIDsNeverPassAHandlerUnread(t *testing.T) {
	s := newServer(t, codecs.TaskTextGeneration, nil)
	assert.Equal(t, [][]int32{{1, 2}, {3}}, s.accept(t, completionsPath, `{"prompt": [[1, 2], [3]]}`).TokenIDs)

	s.info.HasHandler = true
	reply := s.post(completionsPath, `{"prompt": [1, 2]}`)
	assert.Equal(t, http.StatusBadRequest, reply.Code)
	assert.Contains(t, reply.Body.String(), "handler reads text")
}
