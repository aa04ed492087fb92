package e2e

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// pipelineCase is one entry of a tiny encoder's expected.json, whose output is
// the pipeline's, as a list.
type pipelineCase struct {
	Inputs map[string][]any
	Output []any
}

func TestEndpointsAnswerEveryEncoderTask(t *testing.T) {
	models := []string{"bert-sequence", "bert-tokens", "bert-spans", "bert-masks", "bert-states", "bert-ranking", "xlm-roberta-entailment", "sentences-mean", "sentences-dense"}
	stored, sources := map[string][]pipelineCase{}, []string{}
	for _, model := range models {
		var cases []pipelineCase
		readJSON(t, tinyEncoders+model+"/expected.json", &cases)
		stored[model], sources = cases, append(sources, tinyEncoders+model)
	}
	server := servertest.Start(t, sources...)
	type body = map[string]any
	check := func(t *testing.T, path string, request body, want any) {
		t.Helper()
		reply := callAPI(t, server.URL+"/models/"+path, request)
		assert.Empty(t, cmp.Diff(want, apiValue[any](t, reply), cmpopts.EquateApprox(0, 1e-4)), path)
		assert.Regexp(t, `^(text \d+ was truncated to \d+ tokens|\d+ texts were truncated to [^;]+)?$`, reply.Header.Get("X-Warnings"), path)
	}

	t.Run("the client and the toolkit agree", func(t *testing.T) {
		for _, suffix := range []string{"", "/predict"} {
			for _, model := range []string{"bert-tokens", "bert-masks", "bert-states"} {
				c := stored[model][0]
				check(t, model+suffix, body{"inputs": c.Inputs["args"][0]}, c.Output)
			}
			one, two := stored["bert-spans"][0], stored["bert-spans"][2]
			check(t, "bert-spans"+suffix, body{"inputs": body{"question": one.Inputs["question"][0], "context": one.Inputs["context"][0]}}, one.Output[0])
			check(t, "bert-spans"+suffix, body{"inputs": two.Inputs}, two.Output)
			c := stored["bert-ranking"][0]
			check(t, "bert-ranking"+suffix, body{"inputs": c.Inputs}, c.Output)
			check(t, "bert-ranking"+suffix, body{"query": c.Inputs["query"][0], "texts": c.Inputs["texts"]}, c.Output)
		}
	})
	t.Run("classification", func(t *testing.T) {
		best, all, many := stored["bert-sequence"][0], stored["bert-sequence"][1], stored["bert-sequence"][2]
		text := best.Inputs["args"][0]
		check(t, "bert-sequence", body{"inputs": text}, []any{all.Output})
		check(t, "bert-sequence?top_k=1", body{"inputs": text}, []any{best.Output})
		check(t, "bert-sequence", body{"inputs": text, "parameters": body{"return_all_scores": false}}, []any{best.Output})
		check(t, "bert-sequence/predict", body{"inputs": text}, best.Output)
		check(t, "bert-sequence/predict", body{"inputs": text, "parameters": body{"top_k": nil}}, all.Output)
		check(t, "bert-sequence/predict", body{"inputs": many.Inputs["array_inputs"]}, many.Output)
	})
	t.Run("zero-shot classification", func(t *testing.T) {
		c := stored["xlm-roberta-entailment"][0]
		parameters := body{"candidate_labels": c.Inputs["candidate_labels"], "truncate": true}
		lone := body{"inputs": c.Inputs["array_inputs"][0], "parameters": parameters}
		check(t, "xlm-roberta-entailment/predict", body{"inputs": c.Inputs["array_inputs"], "parameters": parameters}, c.Output)
		check(t, "xlm-roberta-entailment/predict", lone, c.Output[0])
		var pairs []any
		for i, label := range c.Output[0].(body)["labels"].([]any) {
			pairs = append(pairs, body{"label": label, "score": c.Output[0].(body)["scores"].([]any)[i]})
		}
		check(t, "xlm-roberta-entailment", lone, pairs)
	})
	t.Run("embeddings", func(t *testing.T) {
		c, short, similar := stored["sentences-dense"][0], stored["sentences-dense"][2], stored["sentences-dense"][3]
		texts := c.Inputs["text_inputs"]
		check(t, "sentences-dense", body{"inputs": texts}, c.Output)
		check(t, "sentences-dense", body{"inputs": texts[0], "encoding_format": "float"}, c.Output[:1])
		check(t, "sentences-dense/predict", body{"inputs": texts}, body{"embeddings": c.Output})
		check(t, "sentences-dense/predict", body{"inputs": texts[0]}, body{"embeddings": c.Output[0]})
		check(t, "sentences-dense/embed", body{"inputs": short.Inputs["text_inputs"], "dimensions": 8}, short.Output)
		check(t, "sentences-dense/embed", body{"inputs": texts, "normalize": false, "truncation_direction": "Right", "prompt_name": nil}, c.Output)
		named := stored["sentences-mean"][3]
		check(t, "sentences-mean/embed", body{"inputs": named.Inputs["text_inputs"], "prompt_name": "query"}, named.Output)

		comparison := body{"inputs": body{"source_sentence": similar.Inputs["source_sentence"][0], "sentences": similar.Inputs["sentences"]}}
		check(t, "sentences-dense", comparison, similar.Output)
		check(t, "sentences-dense/predict", comparison, body{"similarities": similar.Output})
	})
	t.Run("rerank", func(t *testing.T) {
		raw := stored["bert-ranking"][2]
		query, texts := raw.Inputs["query"][0], raw.Inputs["texts"]
		check(t, "bert-ranking/rerank", body{"query": query, "texts": texts, "raw_scores": true}, raw.Output)
		var want []any
		for _, entry := range raw.Output {
			index, logit := entry.(body)["index"].(float64), entry.(body)["score"].(float64)
			want = append(want, body{"index": index, "score": 1 / (1 + math.Exp(-logit)), "text": texts[int(index)]})
		}
		check(t, "bert-ranking/rerank", body{"query": query, "texts": texts, "raw_scores": false, "return_text": true}, want)
	})
	t.Run("TEI's headers and tokens", func(t *testing.T) {
		tokens := apiValue[[][]tgiToken](t, callAPI(t, server.URL+"/models/sentences-mean/tokenize", `{"inputs": "é"}`))
		assert.Equal(t, []string{"[CLS]", "é", "[SEP]"}, []string{tokens[0][0].Text, tokens[0][1].Text, tokens[0][2].Text})
		reply := callAPI(t, server.URL+"/models/sentences-mean/embed", `{"inputs": ["é", "é"], "prompt_name": null, "pooling": "cls", "parameters": {"prompt": ""}}`)
		assert.Equal(t, "6", reply.Header.Get("X-Compute-Tokens"))
		assert.Equal(t, "2", reply.Header.Get("X-Compute-Characters"))
		assert.Equal(t, "pooling", reply.Header.Get("X-Ignored-Parameters"))
	})
	t.Run("a text that is cut is reported", func(t *testing.T) {
		texts := []string{"a", strings.Repeat("mill ", 600)}
		for path, request := range map[string]body{
			"sentences-mean":               {"inputs": texts},
			"sentences-mean/predict":       {"inputs": texts},
			"sentences-mean/embed":         {"inputs": texts},
			"sentences-mean/v1/embeddings": {"input": texts, "truncate_prompt_tokens": 80},
			"bert-ranking/rerank":          {"query": "a", "texts": texts, "parameters": body{"max_length": 80}},
		} {
			assert.Equal(t, "text 1 was truncated to 80 tokens", callAPI(t, server.URL+"/models/"+path, request).Header.Get("X-Warnings"), path)
		}
		assert.Empty(t, callAPI(t, server.URL+"/models/sentences-mean/embed", body{"inputs": "a"}).Header.Get("X-Warnings"))
	})
	t.Run("refusals", func(t *testing.T) {
		url, long := server.URL+"/models/", strings.Repeat("mill ", 600)
		assert.Equal(t, "Validation", callAPI(t, url+"sentences-mean/embed", body{"inputs": long, "truncate": false}).Refused(t, 422, "exceed the model's own limit"))
		callAPI(t, url+"sentences-mean/embed", `{"inputs": []}`).Refused(t, 422, "inputs has no texts")
		callAPI(t, url+"sentences-mean/embed", `{"inputs": [[101, 102]]}`).Refused(t, 422, "must be a JSON string")
		callAPI(t, url+"sentences-mean", `{"inputs": "a", "encoding_format": "base64"}`).Refused(t, 400, "encoding_format")
		callAPI(t, url+"sentences-mean", `{"inputs": "a", "normalize": true, "parameters": {"normalize": false}}`).Refused(t, 400, "is set twice")
		callAPI(t, url+"bert-ranking/rerank", `{"query": "a"}`).Refused(t, 422, "needs a query and texts")
		callAPI(t, url+"bert-sequence", `{"inputs": "a", "stream": true}`).Refused(t, 400, "no tokens to stream")
		assert.Empty(t, callAPI(t, url+"bert-sequence", body{"inputs": long}).Refused(t, 400, "set truncate"))
	})
}

func TestEndpointsGenerate(t *testing.T) {
	summarizer := addModel(t, t.TempDir(), tinySeq2Seq+"t5", "model-settings.json", `{"parameters": {"extra": {"task": "summarization"}}}`)
	server := servertest.Start(t, tinyModels+"gpt2", tinySeq2Seq+"flan-t5", "summarizer="+summarizer)
	type texts = []map[string]string
	url, twelve := server.URL+"/models/", map[string]any{"max_new_tokens": 12}

	stored := readLogprobs(t, "tiny-gpt2")
	two := map[string]any{"inputs": []string{stored[0].Prompt, stored[1].Prompt}, "parameters": twelve}
	assert.Equal(t, []texts{{{"generated_text": stored[0].Prompt + stored[0].Text}}, {{"generated_text": stored[1].Prompt + stored[1].Text}}},
		apiValue[[]texts](t, callAPI(t, url+"gpt2", two)))
	assert.Len(t, apiValue[texts](t, callAPI(t, url+"gpt2", tgiBody("Hi", `"num_beams": 3, "num_return_sequences": 2, "max_length": 9`))), 2)
	assert.Equal(t, "validation", callAPI(t, url+"gpt2", tgiBody("Hi", `"top_p": 2`)).Refused(t, 422, "top_p"))

	stored = readLogprobs(t, "tiny-flan-t5")
	assert.Equal(t, texts{{"generated_text": stored[0].Text}, {"generated_text": stored[1].Text}}, apiValue[texts](t, callAPI(t, url+"flan-t5/predict", two)))
	assert.Equal(t, texts{{"generated_text": stored[0].Text}},
		apiValue[texts](t, callAPI(t, url+"flan-t5", tgiBody(stored[0].Prompt, `"generate_parameters": {"max_new_tokens": 12}`))))

	// A summarizer keeps its own beams and length, as on V2.
	same, err := server.REST.Infer(t.Context(), textRequest("summarizer", nil, stored[0].Prompt))
	require.NoError(t, err)
	assert.Equal(t, texts{{"summary_text": outputStrings(t, same, "generated_text")[0]}},
		apiValue[texts](t, callAPI(t, url+"summarizer", map[string]any{"inputs": stored[0].Prompt})))
	callAPI(t, url+"summarizer", tgiBody("Hi", `"top_p": 2`)).Refused(t, 400, "top_p")
}
