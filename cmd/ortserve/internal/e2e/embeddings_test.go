package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestEmbeddingsOfTokenIDs(t *testing.T) {
	server := servertest.Start(t, tinyEncoders+"sentences-residual", tinyEncoders+"sentences-mean")
	type body = map[string]any
	const url = "/models/sentences-residual"
	embed := func(request body) servertest.Reply { return callAPI(t, server.URL+url+"/v1/embeddings", request) }
	idsOf := func(text string) []int {
		return tgiIDs(apiValue[[][]tgiToken](t, callAPI(t, server.URL+url+"/tokenize", body{"inputs": text}))[0])
	}
	short, long := "The old mill", "The "+strings.Repeat("old ", 100)+"mill"

	for _, c := range []struct{ ids, texts, truncate, side any }{
		{ids: idsOf(short), texts: short},
		{ids: [][]int{idsOf(short), idsOf("")}, texts: []string{short, ""}},
		{idsOf(long), long, true, "right"},
		{idsOf(long), long, 9, "left"},
	} {
		want := embed(body{"input": c.texts, "truncate": c.truncate, "truncation_direction": c.side})
		got := embed(body{"input": c.ids, "truncate": c.truncate, "truncation_direction": c.side})
		require.Equal(t, http.StatusOK, got.Status, got.Body)
		assert.JSONEq(t, want.Body, got.Body)
		assert.Equal(t, want.Header.Get("X-Warnings"), got.Header.Get("X-Warnings"))
	}

	for want, reply := range map[string][]servertest.Reply{
		"check_embedding_ctx_length=False":         {embed(body{"input": []int{64, 293}}), embed(body{"input": [][]int{{64, 200000}}})},
		"start with [2] and end with [3]":          {embed(body{"input": idsOf(short)[1:]}), embed(body{"input": [][]int{idsOf(short)[1:]}}), embed(body{"input": [][]int{{}}})},
		"9999 is not one of this model's token id": {embed(body{"input": slices.Insert(idsOf(short), 1, 9999)})},
		`"code":"context_length_exceeded"`:         {embed(body{"input": idsOf(long)}), embed(body{"input": long})},
		"both texts and token ids":                 {embed(body{"input": []any{short, idsOf(short)}})},
		"not supported with the prompt":            {callAPI(t, server.URL+"/models/sentences-mean/v1/embeddings", body{"input": idsOf(short)})},
	} {
		for _, r := range reply {
			assert.Equal(t, http.StatusBadRequest, r.Status, want)
			assert.Contains(t, r.Body, want)
		}
	}
}

func TestEmbeddingsOfOpenAIsTokenIDs(t *testing.T) {
	hooked := addModel(t, t.TempDir(), tinyEncoders+"sentences-residual", "handler.star", "def preprocess(request): return request")
	server := servertest.Start(t, tinyEncoders+"sentences-residual", tinyEncoders+"sentences-mean", "hooked="+hooked)
	embed := func(model string, input any) servertest.Reply {
		return callAPI(t, server.URL+"/v1/embeddings", map[string]any{"model": model, "input": input})
	}
	// These are tiktoken's. The 3 that ends the second also closes this model's texts, and the third is cut inside a character.
	ids, texts := [][]int{{64, 293}, {64, 3}, {64, 127}}, []string{"a b", "a$", "a\uFFFD"}
	for _, model := range []string{"sentences-residual", "sentences-mean", "hooked"} {
		got := embed(model, ids)
		require.Equal(t, http.StatusOK, got.Status, got.Body)
		assert.JSONEq(t, embed(model, texts).Body, got.Body, model)
		assert.Contains(t, got.Header.Get("X-Warnings"), "cl100k_base")
	}
	assert.Contains(t, embed("hooked", [][]int{{2, 64, 3}}).Body, "handler reads text")
	assert.Contains(t, embed("sentences-residual", [][]int{{2, 64, 3}, {64}}).Body, "may be another tokenizer's", "one list is the model's own")
	assert.Contains(t, embed("sentences-residual", [][]int{{64, 127, 64}}).Body, "may be another tokenizer's", "it spells no text")
	assert.Contains(t, embed("sentences-residual", [][]int{{64, 65}}).Body, "may be another tokenizer's", "OpenAI has one token for ab")
}

func TestAutoTruncateYieldsToARequestAndToAModelsSettings(t *testing.T) {
	whole := addModel(t, t.TempDir(), tinyEncoders+"sentences-dense", "model-settings.json", `{"parameters": {"extra": {"defaults": {"truncate": false}}}}`)
	server := servertest.Start(t, "--auto-truncate", "cut="+tinyEncoders+"sentences-dense", "whole="+whole, tinyEncoders+"bert-spans", tinyModels+"gpt2")
	var stored []pipelineCase
	readJSON(t, tinyEncoders+"sentences-dense/expected.json", &stored)
	type body = map[string]any
	texts := stored[0].Inputs["text_inputs"]

	reply := callAPI(t, server.URL+"/v1/embeddings", body{"model": "cut", "input": texts, "normalize": false})
	var vectors []any
	for _, item := range apiValue[struct{ Data []body }](t, reply).Data {
		vectors = append(vectors, item["embedding"])
	}
	assert.Empty(t, cmp.Diff(stored[0].Output, vectors, cmpopts.EquateApprox(0, 1e-4)))
	assert.Contains(t, reply.Header.Get("X-Warnings"), "truncated to")

	for _, refused := range []servertest.Reply{
		callAPI(t, server.URL+"/v1/embeddings", body{"model": "cut", "input": texts, "truncate": false}),
		callAPI(t, server.URL+"/v1/embeddings", body{"model": "whole", "input": texts}),
		callAPI(t, server.URL+"/v1/completions", body{"prompt": texts[len(texts)-1]}),
	} {
		assert.Contains(t, refused.Body, "context_length_exceeded")
	}
}

func TestAnIncompleteExportSaysWhichFilesToCopy(t *testing.T) {
	const export = tinyEncoders + "export-electra-states"
	noTokenizer := addModel(t, t.TempDir(), export)
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		require.NoError(t, os.Remove(filepath.Join(noTokenizer, name)))
	}
	for source, want := range map[string]string{noTokenizer: "tokenizer.json and tokenizer_config.json", export: "copy the original model's modules.json"} {
		server := servertest.Start(t, "export="+source)
		for _, path := range []string{"/models/export/embed", "/embed", "/v1/embeddings"} {
			assert.Contains(t, callAPI(t, server.URL+path, `{"inputs": "a"}`).Body, want, path)
		}
	}
}
