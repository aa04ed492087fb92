package codecs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
)

const (
	agentInfer  = "/v2/models/m/infer"
	agentStream = "/v2/models/m/infer_stream"
)

type agentInputs map[string][]string

// agentBody is a request as Seldon Core 2.10's agent writes it. rest is the JSON of the other members.
func agentBody(t *testing.T, inputs agentInputs, rest string) string {
	var tensors []map[string]any
	for name, texts := range inputs {
		tensors = append(tensors, map[string]any{"name": name, "datatype": "BYTES", "shape": []int{len(texts)}, "data": texts})
	}
	second := "kwargs"
	if inputs["input"] != nil {
		second = "embedding_parameters"
	}
	listed, err := json.Marshal(tensors)
	require.NoError(t, err)
	return fmt.Sprintf(`{"inputs": %s, "parameters": {"llm_parameters": %s, %q: %[2]s}}`, listed, rest, second)
}

// agentOutputs has the first element of each output.
func agentOutputs(t *testing.T, reply string) map[string]any {
	var parsed struct {
		Outputs []struct {
			Name string
			Data []any
		}
	}
	require.NoError(t, json.Unmarshal([]byte(reply), &parsed), reply)
	outputs := map[string]any{}
	for _, output := range parsed.Outputs {
		outputs[output.Name] = output.Data[0]
	}
	return outputs
}

var particulars = regexp.MustCompile(`"(id|created|system_fingerprint)":[^,]*,`)

func withoutParticulars(reply any) string {
	return strings.TrimSpace(particulars.ReplaceAllString(fmt.Sprint(reply), ""))
}

var agentsHello = agentInputs{"role": {"user"}, "content": {"Hello"}, "type": {"text"}}

func TestSeldonsChatMeansWhatOpenAIsDoes(t *testing.T) {
	const (
		hello = `"messages": [{"role": "user", "content": "Hello"}]`
		// The agent sorts the keys of every object.
		tool = `{"type": "function", "function": {"name": "add", "description": "Adds",
			"parameters": {"type": "object", "properties": {"b": {"type": "integer"}, "a": {"type": "integer"}}, "required": ["b", "a"]}}}`
		sortedTool = `{"function":{"description":"Adds","name":"add","parameters":` +
			`{"properties":{"a":{"type":"integer"},"b":{"type":"integer"}},"required":["b","a"],"type":"object"}},"type":"function"}`
	)
	for name, test := range map[string]struct {
		sent   string
		inputs agentInputs
		rest   string
	}{
		"one message": {
			hello + `, "max_tokens": 5, "temperature": 0.5, "stop": ["x"], "n": 2, "logprobs": true`, agentsHello,
			`, "max_tokens": 5, "temperature": 0.5, "stop": ["x"], "n": 2, "logprobs": true`,
		},
		"an empty message": {`"messages": [{"role": "user", "content": ""}]`, agentInputs{"role": {"user"}, "type": {"text"}}, ""},
		"a message that looks like a list": {
			`"messages": [{"role": "user", "content": "[\"a\"]"}]`, agentInputs{"role": {"user"}, "content": {`["a"]`}, "type": {"text"}}, "",
		},
		"one message in parts": {
			`"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]`,
			agentInputs{"role": {"user"}, "content": {"a", "b"}, "type": {"text", "text"}}, "",
		},
		"several messages": {
			`"messages": [{"role": "system", "content": "<Be \"brief\">"}, {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]`,
			agentInputs{"role": {"system", "user"}, "content": {`["\u003cBe \"brief\"\u003e"]`, `["a","b"]`}, "type": {`["text"]`, `["text","text"]`}}, "",
		},
		"a call and its result": {
			`"tools": [` + tool + `], "tool_choice": "auto", "parallel_tool_calls": false, "messages": [{"role": "user", "content": "1+2?"},
			{"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{\"a\":1}"}}]},
			{"role": "tool", "tool_call_id": "c1", "content": "3"}]`,
			agentInputs{
				"role": {"user", "assistant", "tool"}, "content": {`["1+2?"]`, `[""]`, `["3"]`}, "type": {`["text"]`, `["text"]`, `["text"]`},
				"tool_calls":   {"", `["{\"function\":{\"arguments\":\"{\\\"a\\\":1}\",\"name\":\"add\"},\"id\":\"c1\",\"type\":\"function\"}"]`, ""},
				"tool_call_id": {"", "", "c1"}, "tools": {sortedTool}, "tool_choice": {"auto"}, "parallel_tool_calls": {"false"},
			}, "",
		},
		"a named function": {
			hello + `, "tools": [` + tool + `], "tool_choice": {"type": "function", "function": {"name": "add"}}`,
			agentInputs{
				"role": {"user"}, "content": {"Hello"}, "type": {"text"}, "tools": {sortedTool},
				"tool_choice": {`{"function":{"name":"add"},"type":"function"}`}, "parallel_tool_calls": {"null"},
			}, "",
		},
		"a schema": {
			hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"properties": {"b": {}, "a": {}}, "required": ["b", "a"]}}}`, agentsHello,
			`, "response_format": {"json_schema": {"schema": {"properties": {"a": {}, "b": {}}, "required": ["b", "a"]}}, "type": "json_schema"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, codecs.TaskTextGeneration, nil)
			direct := s.post("/v1/chat/completions", `{"seed": 1, `+test.sent+"}")
			require.Equal(t, http.StatusOK, direct.Code, direct.Body)
			want := s.call

			reply := s.post(agentInfer, agentBody(t, test.inputs, `{"seed": 1`+test.rest+"}"))
			require.Equal(t, http.StatusOK, reply.Code, reply.Body)
			assert.Equal(t, want, s.call)
			outputs := agentOutputs(t, reply.Body.String())
			assert.Equal(t, withoutParticulars(direct.Body), withoutParticulars(outputs["output_all"]))
			assert.Equal(t, []any{"assistant", "Hi"}, []any{outputs["role"], outputs["content"]})
		})
	}
}

func TestSeldonsStreamCarriesOpenAIsEvents(t *testing.T) {
	const options = `"stream": true, "stream_options": {"include_usage": true}`
	s := newServer(t, codecs.TaskTextGeneration, nil)
	want := s.post("/v1/chat/completions", `{"messages": [{"role": "user", "content": "Hello"}], `+options+"}").Body.String()
	require.Contains(t, want, `"total_tokens":2`)

	var relayed, content string
	for event := range strings.SplitSeq(strings.TrimSpace(s.post(agentStream, agentBody(t, agentsHello, "{"+options+"}")).Body.String()), "\n\n") {
		outputs := agentOutputs(t, strings.TrimPrefix(event, "data: "))
		relayed, content = relayed+fmt.Sprintf("data: %s\n\n", outputs["output_all"]), content+fmt.Sprint(outputs["content"])
	}
	assert.Equal(t, withoutParticulars(want), withoutParticulars(relayed))
	assert.Equal(t, "Hi", content)
}

func TestSeldonsEmbeddingsMeanWhatOpenAIsDo(t *testing.T) {
	const rest = `"dimensions": 1, "encoding_format": "base64"`
	s := newServer(t, codecs.TaskSentenceEmbeddings, nil)
	direct := s.post("/v1/embeddings", `{"input": ["a", "b"], `+rest+"}")
	require.Equal(t, http.StatusOK, direct.Code, direct.Body)
	want := s.encoded

	outputs := agentOutputs(t, s.post(agentInfer, agentBody(t, agentInputs{"input": {"a", "b"}}, "{"+rest+"}")).Body.String())
	assert.Equal(t, []any{want.Texts, want.Parameters}, []any{s.encoded.Texts, s.encoded.Parameters})
	assert.Equal(t, map[string]any{"output_all": strings.TrimSpace(direct.Body.String()), "embedding": 3.0}, outputs)
}

func TestSeldonsAgentCanRelayEachRefusal(t *testing.T) {
	two := func(name string, texts ...string) agentInputs {
		inputs := agentInputs{"role": {"system", "user"}, "content": {`["a"]`, `["b"]`}}
		inputs[name] = texts
		return inputs
	}
	for _, test := range []struct {
		task, path  string
		inputs      agentInputs
		rest, cause string
	}{
		{codecs.TaskTextGeneration, agentInfer, agentsHello, `{"max_tokens": -5}`, "max_tokens"},
		{codecs.TaskTextGeneration, agentStream, agentsHello, `{"stream": true, "audio": {"voice": "a"}}`, "only text"},
		{codecs.TaskTextGeneration, agentInfer, agentsHello, `{"stream": true}`, "ends in /infer_stream"},
		{codecs.TaskTextGeneration, agentStream, agentsHello, `{}`, "end it in /infer"},
		{codecs.TaskTextGeneration, agentInfer, agentInputs{"role": {"user"}, "content": {`{"url":"a"}`}, "type": {"image_url"}}, `{}`, "image_url"},
		{codecs.TaskTextGeneration, agentInfer, two("content", `["a"]`), `{}`, "one for each message"},
		{codecs.TaskTextGeneration, agentInfer, two("tool_call_id", "c1"), `{}`, "one for each message"},
		{codecs.TaskTextGeneration, agentInfer, two("content", "a", "b"), `{}`, "must hold JSON"},
		{codecs.TaskTextGeneration, agentInfer, two("content", "[1]", "[2]"), `{}`, "list of strings"},
		{codecs.TaskTextGeneration, agentInfer, two("type", `["text","text"]`, ""), `{}`, "1 parts in content, but 2 in type"},
		{codecs.TaskTextGeneration, agentInfer, two("tool_choice", "auto", "none"), `{}`, "send one"},
		{codecs.TaskTextGeneration, agentInfer, two("memory_id", "1"), `{}`, "memory_id"},
		{codecs.TaskTextGeneration, agentInfer, agentInputs{"role": {}}, `{}`, "one or more"},
		{codecs.TaskTextGeneration, agentInfer, agentInputs{"input": {"a"}}, `{}`, "task is text-generation"},
		{codecs.TaskSentenceEmbeddings, agentInfer, agentsHello, `{}`, "generates text"},
	} {
		reply := newServer(t, test.task, nil).post(test.path, agentBody(t, test.inputs, test.rest))
		require.Equal(t, http.StatusBadRequest, reply.Code, "%s: %s", test.cause, reply.Body)
		var plain struct{ Error string }
		var relayed struct {
			Error struct{ Message, Type string }
		}
		require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &plain))
		require.NoError(t, json.Unmarshal(fmt.Append(nil, agentOutputs(t, reply.Body.String())["output_all"]), &relayed))
		assert.Contains(t, plain.Error, test.cause)
		assert.Equal(t, []string{plain.Error, "invalid_request_error"}, []string{relayed.Error.Message, relayed.Error.Type})
	}
}
