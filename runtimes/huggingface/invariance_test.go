package huggingface

import (
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// scored is a reply with each token's log-probability, whose every bit must stay.
func (g *generator) scored(t *testing.T, request engine.Request) (reply []sample.Scored) {
	job, err := g.Engine.Submit(t.Context(), []engine.Request{request})
	if !assert.NoError(t, err) {
		return nil
	}
	defer job.Close()
	for range request.Sampling.MaxNewTokens {
		event, err := job.Next()
		if !assert.NoError(t, err) {
			break
		}
		reply = append(reply, sample.Scored{Token: event.Token, Logprob: event.Logprob})
	}
	return reply
}

// repetitiveRequests may pick from so few tokens that drafts are often right.
func repetitiveRequests(t *testing.T, hasSource bool) (requests []engine.Request) {
	for i, want := range tiny("llama").expected(t) {
		request := engine.Request{Prompt: want.PromptIDs, Logprobs: true}
		request.Sampling = sample.Options{MaxNewTokens: 100, Allowed: sample.Set([]int32{10, 11})}
		if hasSource {
			request.Prompt, request.Source = []int32{0}, want.PromptIDs
		}
		sampled := request
		sampled.Sampling.Decoding = codecs.Decoding{DoSample: true, Temperature: 1, Seed: uint64(i)}
		requests = append(requests, request, sampled)
	}
	return requests
}

func TestAnAnswerIsTheSameHoweverItIsComputed(t *testing.T) {
	for _, files := range []folder{tiny("llama"), tiny("mistral"), tiny("qwen3"), tiny("qwen3-moe"), tiny("gpt2"), tiny("lfm2"), tiny("qwen3_5"), seq2seq("t5")} {
		for _, dtype := range []string{"auto", "int8", "int4"} {
			t.Run(filepath.Base(string(files))+"/"+dtype, func(t *testing.T) {
				host := orttest.Host(t)
				open := func(extra v2.Parameters) *generator {
					return loadOn(t, host, runtimes.Spec{Files: files, DType: dtype, Extra: extra})
				}
				plain := open(v2.Parameters{"speculate": "off", "threads": int64(1)})
				requests, longest := repetitiveRequests(t, plain.Limits.MaxSource > 0), 0
				var alone [][]sample.Scored
				for _, request := range requests {
					alone = append(alone, plain.scored(t, request))
					longest = max(longest, len(request.Prompt)+len(request.Source)+request.Sampling.MaxNewTokens)
				}
				require.Zero(t, plain.Counts().DraftTokens+plain.Counts().ReusedTokens)
				require.NoError(t, plain.Close())

				g := open(v2.Parameters{"prefix_cache_tokens": int64(4096), "threads": int64(2)})
				for i, request := range requests {
					require.Equal(t, alone[i], g.scored(t, request), "with speculation and kept prefixes")
				}
				assert.Equal(t, g.Limits.StateBytes == 0, g.Counts().AcceptedTokens > 0)
				assert.Equal(t, g.Limits.MaxSource == 0, g.Counts().ReusedTokens > 0)

				together := func(g *generator, why string) {
					var callers sync.WaitGroup
					for i, request := range slices.Repeat(requests, 2) {
						callers.Go(func() { assert.Equal(t, alone[i%len(alone)], g.scored(t, request), why) })
					}
					callers.Wait()
				}
				together(g, "batched")
				require.NoError(t, g.Close())

				g = open(v2.Parameters{"threads": int64(2)})
				together(g, "batched, with prompts cut to fit")
				require.NoError(t, g.Close())

				g = open(nil)
				require.NoError(t, host.Memory.Reserve(t.Context(), host.Memory.Free()))
				host.Memory.Release(int64(longest+2*g.Limits.StateTokens()+2*g.Limits.BlockSize) * g.Limits.TokenBytes)
				together(g, "preempted")
				assert.Positive(t, g.Counts().Preemptions)
			})
		}
	}
}
