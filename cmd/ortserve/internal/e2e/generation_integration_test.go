//go:build integration

package e2e

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestRealModelsGenerateWhatTransformersDoes(t *testing.T) {
	for _, model := range []string{"distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"} {
		t.Run(path.Base(model), func(t *testing.T) {
			server := servertest.Start(t, "model="+model)
			stored := readGenerations(t, "generations", model)
			plain := len(stored) / 2
			seeded := textRequest("model", v2.Parameters{"temperature": 0.9, "top_p": 0.95, "seed": 7, "max_new_tokens": 64}, "Once upon a time")
			seededAlone := outputStrings(t, inferAll(t, server.REST, 1, []*v2.InferRequest{seeded})[0], "generated_text")

			for name, client := range map[string]v2.Service{"REST": server.REST, "gRPC": server.GRPC} {
				t.Run(name+" alone", func(t *testing.T) {
					for _, want := range stored[:plain] {
						want.check(t, inferAll(t, client, 1, []*v2.InferRequest{want.request()})[0])
					}
				})
				t.Run(name+" 16 at once", func(t *testing.T) {
					// Plain, penalized and sampled requests take turns, so that each batch has them all.
					var requests []*v2.InferRequest
					for i := range plain {
						requests = append(requests, stored[i].request(), stored[plain+i].request(), seeded)
					}
					replies := inferAll(t, client, 16, requests)
					for i := range plain {
						stored[i].check(t, replies[3*i])
						stored[plain+i].check(t, replies[3*i+1])
						assert.Equal(t, seededAlone, outputStrings(t, replies[3*i+2], "generated_text"))
					}
				})
			}
		})
	}
}

func TestARealModelSearchesAsTransformersDoes(t *testing.T) { checkSearches(t, "google/flan-t5-small") }

func TestTheMainJob(t *testing.T) {
	const model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	server := servertest.Start(t, "smol="+model)
	stored := readGenerations(t, "generations", model)
	request := textRequest("smol", v2.Parameters{"max_new_tokens": 200, "return_full_text": false}, stored[0].Prompt, stored[1].Prompt)
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		reply, err := client.Infer(t.Context(), request)
		require.NoError(t, err)
		texts := outputStrings(t, reply, "generated_text")
		require.Len(t, texts, 2)
		for i, text := range texts {
			assert.True(t, strings.HasPrefix(text, stored[i].Text), text)
		}
	}
}
