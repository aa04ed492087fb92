package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

	// LangChain sends this for "a b": cl100k_base's ids, of which the first is also one of this model's.
	langChain := body{"input": [][]int{{64, 293}}, "encoding_format": "base64"}
	for want, reply := range map[string][]servertest.Reply{
		"check_embedding_ctx_length=False":         {embed(langChain), embed(body{"input": [][]int{{64}}})},
		"start with [2] and end with [3]":          {embed(body{"input": idsOf(short)[1:]}), embed(body{"input": [][]int{{}}})},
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
