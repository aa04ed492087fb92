package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestRoutesMetricsAndRepliesAreRecorded(t *testing.T) {
	servertest.CheckSurface(t, slices.Concat(servedSurface(t), replySurface(t)))
}

// servedSurface asks a running server for its routes, methods and metrics.
func servedSurface(t *testing.T) (lines []string) {
	server := servertest.Start(t, "--log-level=debug", tinyModels+"llama", adapterOf(t, tinyModels+"llama"))
	for _, protocol := range []string{"rest", "grpc"} {
		routes := registered(server, protocol)
		require.NotEmpty(t, routes)
		for _, route := range routes {
			lines = append(lines, protocol+" "+route)
		}
	}
	var scraped string
	// A request is counted after its reply.
	server.WaitFor(t, "a counted request", func() bool {
		scraped = servertest.Send(t, http.MethodGet, server.MetricsURL+"/metrics", "").Body
		return strings.Contains(scraped, "ortserve_request_duration_seconds") && strings.Contains(scraped, "ortserve_requests_total")
	})
	for _, metric := range regexp.MustCompile(`# TYPE ((?:ortserve_|vllm:)\S+) (\w+)\n\S+?\{(.*)\}`).FindAllStringSubmatch(scraped, -1) {
		lines = append(lines, fmt.Sprintf("metric %s %s", metric[1], metric[2]))
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(metric[3], -1) {
			if label[1] != "le" {
				lines = append(lines, fmt.Sprintf("metric %s label %s", metric[1], label[1]))
			}
		}
	}
	return lines
}

const (
	sampleInputs   = `"inputs": "The old mill stood"`
	samplePrompt   = `"prompt": "The old mill stood", "max_tokens": 4, "temperature": 0, "logprobs": 1`
	sampleChat     = `"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "logprobs": true, "top_logprobs": 1, "max_tokens": 100`
	sampleTool     = `"tool_choice": "required", "parallel_tool_calls": false, "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {}}}}]`
	sampleInput    = `"input": "Hi", "max_output_tokens": 100`
	sampleMessages = `"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 100, "output_config": {"effort": "low"}`
	sampleStream   = `"stream": true, "stream_options": {"include_usage": true}`
)

// sampleCalls together draw every field from the APIs other than V2. A call with no members is a GET.
var sampleCalls = []struct {
	model, route, members string
	status                int
}{
	{"chat", "/generate", sampleInputs + `, "parameters": {"max_new_tokens": 4, "decoder_input_details": true, "top_n_tokens": 1, "best_of": 2, "do_sample": true, "seed": 1, "unknown": 1}`, 200},
	{"chat", "/generate", `"inputs": 1`, 422},
	{"chat", "/generate_stream", sampleInputs + `, "parameters": {"max_new_tokens": 4, "details": true, "top_n_tokens": 1}`, 200},
	{"chat", "/tokenize", sampleInputs, 200},
	{"chat", "/tokenize", `"prompt": "The old mill", "return_token_strs": true`, 200},
	{"chat", "/detokenize", `"tokens": [1]`, 200},
	{"chat", "/info", "", 200},
	{"chat", "/v1/models", "", 200},
	{"adapter", "/v1/models", "", 200},
	{"chat", "/v1/completions", samplePrompt, 200},
	{"chat", "/v1/completions", samplePrompt + ", " + sampleStream, 200},
	{"chat", "/v1/completions", `"prompt": true`, 400},
	{"chat", "/v1/chat/completions", sampleChat, 200},
	{"chat", "/v1/chat/completions", sampleChat + ", " + sampleTool, 200},
	{"chat", "/v1/chat/completions", sampleChat + ", " + sampleTool + ", " + sampleStream, 200},
	{"chat", "/v1/chat/completions", sampleChat + ", " + sampleStream, 200},
	{"scripted", "/v1/responses", sampleInput, 200},
	{"scripted", "/v1/responses", sampleInput + `, "stream": true`, 200},
	{"scripted", "/v1/responses", sampleInput + `, "stream": true, "tools": [{"type": "function", "name": "find_home"}]`, 200},
	{"scripted", "/v1/responses/input_tokens", sampleInput, 200},
	{"scripted", "/v1/messages", sampleMessages, 200},
	{"scripted", "/v1/messages", sampleMessages + `, "stream": true`, 200},
	{"scripted", "/v1/messages", sampleMessages + `, "stream": true, "tools": [{"name": "find_home"}]`, 200},
	{"scripted", "/v1/messages", `"messages": 1`, 400},
	{"scripted", "/v1/messages/count_tokens", sampleMessages, 200},
	{"sentences-mean", "/v1/embeddings", `"input": "a"`, 200},
	{"sentences-mean", "/embed", sampleInputs, 200},
	{"sentences-mean", "/predict", sampleInputs, 200},
	{"sentences-mean", "/predict", `"inputs": {"source_sentence": "a", "sentences": ["b"]}`, 200},
	{"bert-ranking", "/rerank", `"query": "a", "texts": ["b"], "return_text": true`, 200},
	{"bert-ranking", "/v1/rerank", `"query": "a", "documents": ["b"]`, 200},
	{"bert-ranking", "/v2/rerank", `"query": "a", "documents": ["b"]`, 200},
	{"bert-ranking", "/rerank", `"query": "a", "documents": ["b"]`, 200},
	{"bert-sequence", "/predict", sampleInputs, 200},
	{"bert-tokens", "/predict", sampleInputs + `, "parameters": {"ignore_labels": ["none"]}`, 200},
	{"bert-tokens", "/predict", sampleInputs + `, "parameters": {"ignore_labels": ["none"], "aggregation_strategy": "simple"}`, 200},
	{"bert-spans", "/predict", `"inputs": {"question": "Where?", "context": "By the river."}`, 200},
	{"bert-masks", "/predict", `"inputs": "The old [MASK] stood"`, 200},
	{"bert-states", "/predict", sampleInputs, 200},
	{"bart-entailment", "/predict", sampleInputs + `, "parameters": {"candidate_labels": ["a", "b"]}`, 200},
	{"whisper", "/predict", `"inputs": {"raw": [0.5], "sampling_rate": 10}, "parameters": {"return_timestamps": true, "return_language": true}`, 200},
}

// replySurface also holds the calls to the OpenAPI document. It lists the JSON fields of V2, each task's tensors, and the other
// APIs' fields and headers.
func replySurface(t *testing.T) (lines []string) {
	sources := map[string]string{}
	for _, call := range sampleCalls {
		sources[call.model] = tinyEncoders + call.model
	}
	// A version adds to every reply.
	for name, folder := range map[string]string{"chat": tinyChatModel(t), "sentences-mean": sources["sentences-mean"]} {
		sources[name] = name + "=" + addModel(t, t.TempDir(), folder, "model-settings.json", `{"parameters": {"version": "1"}}`)
	}
	sources["scripted"], sources["whisper"] = scriptedModel, tinySpeech+"whisper"
	sources["adapter"] = adapterOf(t, "/served/as/chat")
	server := servertest.Start(t, slices.Collect(maps.Values(sources))...)

	type openAPI struct {
		Components struct{ Schemas map[string]schemaFields }
	}
	// A model's document has V2 alone.
	document := apiValue[openAPI](t, callAPI(t, server.URL+"/v2/models/chat/docs/dataplane.json", nil))
	for name, schema := range document.Components.Schemas {
		// The request's parameters have lines of their own.
		if name != "RequestParameters" {
			lines = append(lines, schema.lines("field "+name)...)
		}
	}

	tasks := map[string]string{}
	for model := range sources {
		tasks[model] = apiValue[map[string]any](t, callAPI(t, server.URL+"/models/"+model+"/info", nil))["model_pipeline_tag"].(string)
		metadata, err := server.REST.ModelMetadata(t.Context(), model, "")
		require.NoError(t, err)
		for _, tensor := range metadata.Inputs {
			lines = append(lines, fmt.Sprint("tensor ", tasks[model], " input ", tensor.Name, " ", tensor.Datatype))
		}
		for _, tensor := range metadata.Outputs {
			lines = append(lines, fmt.Sprint("tensor ", tasks[model], " output ", tensor.Name, " ", tensor.Datatype))
		}
	}

	described := loadDocument(t, server)
	for _, call := range sampleCalls {
		var body any
		if call.members != "" {
			body = "{" + call.members + "}"
		}
		reply := callAPI(t, server.URL+"/models/"+call.model+call.route, body)
		require.Equal(t, call.status, reply.Status, "%s %s: %s", call.route, body, reply.Body)
		sent, _ := body.(string)
		described.checkCall(t, "/models/{name}"+call.route, sent, reply)
		prefix := "reply " + call.route + " "
		if call.route == "/predict" {
			prefix += tasks[call.model] + " "
		}
		if call.status != http.StatusOK {
			prefix += "error "
		}
		for _, field := range fieldsOfReply(t, reply) {
			lines = append(lines, prefix+field)
		}
		for name := range reply.Header {
			if strings.HasPrefix(name, "X-") {
				lines = append(lines, "header "+name)
			}
		}
	}
	return slices.Concat(lines, seldonSurface(t, server), audioSurface(t, server, described))
}

// seldonSurface lists the outputs that only a request from Seldon's agent gets.
func seldonSurface(t *testing.T, server *servertest.Server) (lines []string) {
	for model, input := range map[string]string{"chat": "role", "sentences-mean": "input"} {
		request := &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{v2.NewBytesTensor(input, []int64{1}, []string{"user"})}}
		request.Parameters = v2.Parameters{"llm_parameters": map[string]any{"max_tokens": 1}}
		if input == "input" {
			request.Parameters = v2.Parameters{"llm_parameters": map[string]any{}, "embedding_parameters": map[string]any{}}
		}
		reply, err := server.REST.Infer(t.Context(), request)
		require.NoError(t, err)
		for _, tensor := range reply.Outputs {
			lines = append(lines, fmt.Sprint("tensor seldon input ", input, " output ", tensor.Name, " ", tensor.Datatype))
		}
	}
	return lines
}

// schemaFields is the part of a JSON Schema that names fields.
type schemaFields struct {
	Properties map[string]schemaFields
	Items      *schemaFields
}

func (s schemaFields) lines(path string) (lines []string) {
	if s.Items != nil {
		return s.Items.lines(path + "[]")
	}
	for name, property := range s.Properties {
		lines = append(append(lines, path+"."+name), property.lines(path+"."+name)...)
	}
	return lines
}

// fieldsOfReply reads a JSON body or a stream of events.
func fieldsOfReply(t *testing.T, reply servertest.Reply) (fields []string) {
	for event := range strings.SplitSeq(strings.TrimSpace(reply.Body), "\n\n") {
		if name, rest, isNamed := strings.Cut(event, "\n"); isNamed {
			fields, event = append(fields, name), rest
		}
		if event = strings.TrimPrefix(event, "data: "); event != "[DONE]" {
			var value any
			require.NoError(t, json.Unmarshal([]byte(event), &value), event)
			fields = append(fields, fieldsOf(value, "")...)
		}
	}
	return fields
}

func fieldsOf(value any, path string) (fields []string) {
	// The keys there are tokens.
	if path == ".choices[].logprobs.top_logprobs" {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			fields = append(fields, fieldsOf(item, path+"[]")...)
		}
	case map[string]any:
		for name, member := range value {
			fields = append(append(fields, path+"."+name), fieldsOf(member, path+"."+name)...)
		}
	}
	return fields
}
