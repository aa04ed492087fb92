package e2e

import (
	"maps"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestRerankTakesCoheresAndJinasBodies(t *testing.T) {
	const ranker = tinyEncoders + "bert-ranking"
	type body = map[string]any
	var config body
	readJSON(t, ranker+"/config.json", &config)
	config["sbert_ce_default_activation_function"] = "torch.nn.modules.linear.Identity"
	const hide = `def postprocess(outputs, request): return [dict(entry, text="hidden") for entry in outputs]`
	server := servertest.Start(t, "logits="+addModel(t, t.TempDir(), ranker, "config.json", jsonOf(t, config)),
		"hooked="+addModel(t, t.TempDir(), ranker, "handler.star", hide))
	var stored []pipelineCase
	readJSON(t, ranker+"/expected.json", &stored)
	query, texts, logits := stored[2].Inputs["query"][0], stored[2].Inputs["texts"], stored[2].Output

	send := func(path string, members body) servertest.Reply {
		request := body{"model": "logits", "query": query, "documents": texts}
		maps.Copy(request, members)
		return callAPI(t, server.URL+path, request)
	}
	type result struct {
		Index    int
		Document body
		Score    float64 `json:"relevance_score"`
	}
	rank := func(path string, members body) []result {
		return apiValue[struct{ Results []result }](t, send(path, members)).Results
	}

	t.Run("scores run from 0 to 1, and a long document is cut", func(t *testing.T) {
		for _, path := range []string{"/v1/rerank", "/v2/rerank", "/rerank", "/models/logits/v2/rerank"} {
			results := rank(path, body{"raw_scores": false})
			require.Len(t, results, len(logits))
			for i, got := range results {
				want := logits[i].(body)
				assert.EqualValues(t, want["index"], got.Index)
				assert.InDelta(t, 1/(1+math.Exp(-want["score"].(float64))), got.Score, 1e-4)
				assert.Equal(t, body{"text": texts[got.Index]}, got.Document)
			}
			assert.Contains(t, send(path, nil).Header.Get("X-Warnings"), "truncated")
			assert.Contains(t, send(path, body{"truncate": false}).Body, "context_length_exceeded")
		}
	})
	t.Run("KServe's route has vLLM's defaults", func(t *testing.T) {
		assert.Contains(t, send("/openai/v1/rerank", nil).Body, "context_length_exceeded")
		assert.InDelta(t, logits[0].(body)["score"], rank("/openai/v1/rerank", body{"truncate": true})[0].Score, 1e-4)
	})
	t.Run("objects", func(t *testing.T) {
		want := rank("/v1/rerank", body{"documents": []string{"the mill"}})[0].Score
		document, titled := body{"text": "the mill", "id": "7"}, body{"title": "the mill", "text": "rain"}
		assert.Equal(t, []result{{0, document, want}}, rank("/v1/rerank", body{"documents": []any{document}}))
		assert.Equal(t, []result{{0, titled, want}}, rank("/v1/rerank", body{"documents": []any{titled}, "rank_fields": []string{"title"}}))
		assert.Equal(t, []result{{0, nil, want}}, rank("/v1/rerank", body{"documents": []any{document}, "return_documents": false}))
		assert.Equal(t, body{"text": "hidden"}, rank("/v1/rerank", body{"model": "hooked", "documents": []any{document}})[0].Document)
	})
	t.Run("each side of a pair has its own limit", func(t *testing.T) {
		limited := body{"query": "a b c", "documents": []string{"d e f g", "h"}, "max_tokens_per_query": 2, "max_tokens_per_doc": 3}
		want := rank("/v2/rerank", body{"query": "a b", "documents": []string{"d e f", "h"}})
		for i, got := range rank("/v2/rerank", limited) {
			assert.Equal(t, result{want[i].Index, body{"text": limited["documents"].([]string)[got.Index]}, want[i].Score}, got)
		}
		assert.Equal(t, "max_tokens_per_query cut 2 of the 2 pairs; max_tokens_per_doc cut 1 of the 2 pairs", send("/v2/rerank", limited).Header.Get("X-Warnings"))

		reply, err := server.GRPC.Infer(t.Context(), &v2.InferRequest{
			ModelName: "logits", Parameters: v2.Parameters{"max_tokens_per_doc": int64(1)}, Outputs: []v2.RequestedOutput{{Name: "truncated"}},
			Inputs: []v2.Tensor{v2.NewBytesTensor("query", []int64{1}, []string{"a b"}), v2.NewBytesTensor("texts", []int64{3}, []string{"", "d e", "d"})},
		})
		require.NoError(t, err)
		assert.Equal(t, v2.NewTensor("", []int64{3}, []bool{false, true, false}).Data, reply.Outputs[0].Data)
	})
	t.Run("refusals", func(t *testing.T) {
		for cause, members := range map[string]body{
			"documents: send at least one": {"documents": []any{}},
			"element 1 must be a string":   {"documents": []any{"a", body{"title": "b"}}},
			"and no image":                 {"documents": []any{body{"text": "a", "image": "b.png"}}},
			"must name one member":         {"rank_fields": []string{"title", "text"}},
			"split long documents":         {"max_chunks_per_doc": 10},
			"max_tokens_per_doc: must be":  {"max_tokens_per_doc": -1},
			"--max-texts":                  {"documents": strings.Split(strings.Repeat("a", 5000), "")},
		} {
			for _, path := range []string{"/v2/rerank", "/rerank"} {
				reply := send(path, members)
				assert.Equal(t, http.StatusBadRequest, reply.Status, cause)
				assert.Contains(t, reply.Body, cause)
			}
		}
	})
}
