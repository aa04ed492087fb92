package huggingface

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// longSearch is written by testdata/make_long_rope.py.
type longSearch struct {
	expectation
	Beams int
}

func shortPhi(t *testing.T) folder {
	return tiny("phi3").edited(t, map[string]any{"original_max_position_embeddings": 40})
}

func (want longSearch) check(t *testing.T, g *generator, why string) {
	request := engine.Request{Prompt: want.PromptIDs, Logprobs: true, Sampling: sample.Options{MaxNewTokens: len(want.Tokens)}}
	request.Sampling.NumBeams, request.Sampling.LengthPenalty = want.Beams, 1
	for i, got := range g.scored(t, request) {
		if !assert.Equal(t, want.Tokens[i], got.Token, "%s: token %d after %d, with %d beams", why, i, len(want.PromptIDs), want.Beams) {
			return
		}
		assert.InDelta(t, want.Logprobs[i], got.Logprob, tolerance, why)
	}
}

// The prompts start alike, so a short one's blocks must not serve a long one.
func TestLongRoPEEqualsTransformersOnBothSidesOfItsShortContext(t *testing.T) {
	var searches []longSearch
	folder("testdata/searches").readJSON(t, "long-rope.json", &searches)
	host, files := orttest.Host(t), shortPhi(t)
	together := func(g *generator, why string) {
		var callers sync.WaitGroup
		for _, want := range slices.Repeat(searches, 2) {
			callers.Go(func() { want.check(t, g, why) })
		}
		callers.Wait()
	}

	g := loadOn(t, host, runtimes.Spec{Files: files, Extra: v2.Parameters{"prefix_cache_tokens": int64(4096)}})
	assert.Equal(t, 4096, g.Limits.MaxContext)
	for _, want := range searches {
		want.check(t, g, "alone")
	}
	assert.Positive(t, g.Counts().ReusedTokens)
	together(g, "batched")
	require.NoError(t, g.Close())

	g = loadOn(t, host, runtimes.Spec{Files: files})
	require.NoError(t, host.Memory.Reserve(t.Context(), host.Memory.Free()))
	host.Memory.Release(int64(11*g.Limits.BlockSize) * g.Limits.TokenBytes)
	together(g, "preempted")
	assert.Positive(t, g.Counts().Preemptions)
}

func TestDraftsStopAtTheShortContext(t *testing.T) {
	plain := loadOn(t, orttest.Host(t), runtimes.Spec{Files: shortPhi(t), Extra: v2.Parameters{"speculate": "off"}})
	drafting := load(t, shortPhi(t))
	for length := 10; length < 20; length++ {
		request := engine.Request{Prompt: blockRange(20, length), Logprobs: true, Sampling: sample.Options{MaxNewTokens: 50, Allowed: sample.Set([]int32{10})}}
		assert.Equal(t, plain.scored(t, request), drafting.scored(t, request))
	}
	assert.Positive(t, drafting.Counts().AcceptedTokens)
}

func TestLongRoPEsCUDAGraphsAgreeWithFP32OnTheCPU(t *testing.T) {
	agreesWithFP32OnTheCPU(t, newSubject(t, shortPhi(t)))
}
