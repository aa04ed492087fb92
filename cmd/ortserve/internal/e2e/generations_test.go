//go:build integration || long

package e2e

import (
	"encoding/json"
	"maps"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// storedGeneration is written by testdata/make_generations.py.
type storedGeneration struct {
	Prompt     string
	Parameters v2.Parameters
	Tokens     []int32
	Text       string
	// Ties holds the runner-up of each step that it lost by 1e-4 or less.
	Ties map[int]int32
}

func (want storedGeneration) request() *v2.InferRequest {
	// The script is greedy even where generation_config.json samples.
	parameters := v2.Parameters{"details": true, "return_full_text": false, "do_sample": false}
	maps.Copy(parameters, want.Parameters)
	return textRequest("model", parameters, want.Prompt)
}

func (want storedGeneration) check(t *testing.T, reply *v2.InferResponse) {
	t.Helper()
	var details struct{ Logprobs []codecs.Token }
	require.NoError(t, json.Unmarshal([]byte(outputStrings(t, reply, "details")[0]), &details))
	var tokens []int32
	for step, token := range details.Logprobs {
		if runnerUp, tied := want.Ties[step]; tied && token.ID == runnerUp {
			t.Logf("%q: a tie went the other way at step %d", want.Prompt, step)
			assert.Equal(t, want.Tokens[:step], tokens, want.Prompt)
			return
		}
		tokens = append(tokens, token.ID)
	}
	assert.Equal(t, want.Tokens, tokens, "%q %v", want.Prompt, want.Parameters)
	assert.Equal(t, want.Text, outputStrings(t, reply, "generated_text")[0])
}

func readGenerations(t *testing.T, kind, model string) (stored []storedGeneration) {
	readJSON(t, "testdata/"+kind+"/"+path.Base(model)+".json", &stored)
	return stored
}

// inferAll keeps so many requests in flight at once.
func inferAll(t *testing.T, client v2.Service, atOnce int, requests []*v2.InferRequest) []*v2.InferResponse {
	replies := make([]*v2.InferResponse, len(requests))
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i, request := range requests {
		calls.Go(func() (err error) {
			replies[i], err = client.Infer(t.Context(), request)
			return err
		})
	}
	require.NoError(t, calls.Wait())
	return replies
}

// checkSearches runs a model's stored searches alone, and then 16 at once.
func checkSearches(t *testing.T, model string) {
	server := servertest.Start(t, "model="+model)
	stored := readGenerations(t, "searches", model)
	var requests []*v2.InferRequest
	for _, want := range stored {
		requests = append(requests, want.request())
	}
	for _, atOnce := range []int{1, 16} {
		for i, reply := range inferAll(t, server.GRPC, atOnce, requests) {
			stored[i].check(t, reply)
		}
	}
}
