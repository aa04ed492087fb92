package codecs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// checkReply requires well-formed JSON or events, no blame on the server, and
// that a call which reached the model is within range.
func (s *server) checkReply(t *testing.T, path, body string) {
	reply := s.post(path, body)
	text := reply.Body.String()
	require.Contains(t, []int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity}, reply.Code, "%s: %s", path, text)
	if reply.Header().Get("Content-Type") != "text/event-stream" {
		require.True(t, json.Valid([]byte(text)), text)
	} else {
		for event := range strings.SplitSeq(strings.TrimSuffix(text, "\n\n"), "\n\n") {
			if name, rest, isNamed := strings.Cut(event, "\n"); isNamed {
				require.Contains(t, rest, `"type":"`+strings.TrimPrefix(name, "event: ")+`"`)
				event = rest
			}
			data, isData := strings.CutPrefix(event, "data: ")
			require.True(t, isData && (data == "[DONE]" || json.Valid([]byte(data))), event)
		}
	}
	for name, values := range reply.Header() {
		require.False(t, strings.ContainsFunc(values[0], func(r rune) bool { return r < ' ' || r > '~' }), "%s: %q", name, values)
	}
	if len(promptsOf(s.call)) > 0 {
		o := s.call.Options
		require.True(t, o.NumReturnSequences >= 1 && o.NumReturnSequences <= 16 && o.NumBeams <= 16 && o.MaxNewTokens >= 0 && o.TopK >= 0, o)
		require.True(t, o.TopP > 0 && o.TopP <= 1 && o.RepetitionPenalty > 0 && (o.Temperature > 0 || !o.DoSample), o)
		require.True(t, json.Valid([]byte(jsontree.Text(o.Constraint.JSONSchema))), o)
	}
}

// fuzzBodies sends each body to every path, on a model of each task.
func fuzzBodies(f *testing.F, pathsByTask map[string][]string, seeds ...string) {
	servers := map[string]*server{}
	for task := range pathsByTask {
		servers[task] = newServer(f, task, nil)
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for task, paths := range pathsByTask {
			for _, path := range paths {
				servers[task].checkReply(t, path, body)
			}
		}
	})
}

func FuzzTGIBody(f *testing.F) {
	fuzzBodies(f, map[string][]string{codecs.TaskTextGeneration: {"/generate", "/generate_stream", "/tokenize", "/"}, codecs.TaskText2Text: {"/"}},
		`{"inputs": "Hi", "parameters": {"best_of": 2, "temperature": 0.5, "details": true, "stop": ["a"], "watermark": false}}`,
		`{"inputs": ["a", "b"], "add_special_tokens": false, "parameters": {"n": 2, "num_beams": 2, "decoder_input_details": true}}`,
		`{"inputs": "Hi", "stream": true, "parameters": {"top_n_tokens": 2, "grammar": {"type": "json", "value": {"type": "object"}}}}`,
	)
}

func FuzzOpenAIBody(f *testing.F) {
	fuzzBodies(f, map[string][]string{codecs.TaskTextGeneration: {completionsPath, chatPath}, codecs.TaskSentenceEmbeddings: {"/v1/embeddings"}},
		`{"model": "m", "prompt": ["a", "b"], "n": 2, "echo": true, "logprobs": 1, "max_tokens": 0, "logit_bias": {"1": -5}}`,
		`{"prompt": [[1, 2], [3]], "stream": true, "stream_options": {"include_usage": true}}`,
		`{"input": ["a"], "encoding_format": "base64", "dimensions": 1}`,
		`{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "logprobs": true, "top_logprobs": 2,
			"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}}`,
		`{"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}], "stream": true,
			"tool_choice": "required", "tools": [{"function": {"name": "f", "parameters": {"$ref": "#/a"}}}], "chat_template_kwargs": {"a": 1}}`,
	)
}

func FuzzEndpointsBody(f *testing.F) {
	paths := map[string][]string{codecs.TaskSentenceEmbeddings: {"/", "/predict", "/embed"}, codecs.TaskTextRanking: {"/", "/rerank"}}
	for _, task := range []string{codecs.TaskSummarization, codecs.TaskTextClassification, codecs.TaskZeroShotClassification, codecs.TaskQuestionAnswering} {
		paths[task] = []string{"/", "/predict"}
	}
	fuzzBodies(f, paths,
		`{"inputs": ["a", "b"], "normalize": false, "truncate": true, "parameters": {"generate_parameters": {"max_length": 9}}}`,
		`{"query": "q", "texts": ["a", "b"], "raw_scores": false, "top_n": 1}`,
		`{"query": "q", "documents": ["a", {"title": "b c"}], "rank_fields": ["title"], "max_tokens_per_doc": 1}`,
		`{"inputs": {"source_sentence": "a", "sentences": ["b"]}}`,
		`{"inputs": [{"text": "a", "text_pair": "b"}, ["c", "d"]], "parameters": {"top_k": null}}`,
		`{"inputs": {"question": "q", "context": "c"}, "parameters": {"candidate_labels": "a, b", "hypothesis_template": "{}"}}`,
	)
}

// FuzzParameter puts one key and one JSON value in every place that parameters are read from.
func FuzzParameter(f *testing.F) {
	seeds := []string{`1`, `0.5`, `true`, `"a"`, `[1]`, `{"type": "regex", "value": "a"}`, `[{"function": {"name": "f"}}]`}
	for i, p := range params.Table {
		f.Add(p.Name, seeds[i%len(seeds)])
	}
	servers := []*server{newServer(f, codecs.TaskTextGeneration, nil), newServer(f, codecs.TaskSentenceEmbeddings, nil)}
	f.Fuzz(func(t *testing.T, name, value string) {
		const text = `{"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": ["Hi"]`
		member := asJSON(t, name) + ": " + value
		for _, s := range servers {
			for path, form := range everyBody() {
				s.checkReply(t, path, fmt.Sprintf(form, `"Hi"`, member))
			}
			s.checkReply(t, "/?"+url.Values{name: {value}}.Encode(), `{"inputs": "Hi"}`)
			for _, rest := range []string{
				`}], "parameters": {"extra": ` + asJSON(t, "{"+member+"}") + `}`,
				`}], "inference_kwargs": {` + member + `}`,
				`, "parameters": {` + member + `}}]`,
				`}, {"name": ` + asJSON(t, name) + `, "shape": [1], "datatype": "BYTES", "data": [` + asJSON(t, value) + `]}]`,
			} {
				s.checkReply(t, inferPath, `{"inputs": [`+text+rest+`}`)
			}
		}

		parsed, err := v2.ParseJSON([]byte(value))
		if err != nil {
			return
		}
		defaults := v2.Parameters{name: parsed}
		for _, p := range params.Encoder {
			if p.Name == name {
				_, err = resolve.Encoding(nil, resolve.Config{Task: p.Tasks[0], Settings: defaults})
				require.True(t, err == nil || v2.KindOf(err) == v2.Invalid, err)
			}
		}
		for _, config := range []resolve.Config{{Settings: defaults}, {ModelDefaults: defaults}} {
			config.Task = codecs.TaskTextGeneration
			_, err = resolve.Generation(nil, config)
			require.True(t, err == nil || v2.KindOf(err) == v2.Invalid, err)
		}
	})
}
