package huggingface

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func seq2seq(name string) folder { return folder(filepath.Join("testdata", "seq2seq", name)) }

// search is written by testdata/make_searches.py.
type search struct {
	Prompt, Task string
	Parameters   v2.Parameters
	// Config and GenerationConfig change the model's files, where Task is "files".
	Config           map[string]any
	GenerationConfig map[string]any `json:"generation_config"`
	Results          [][]int32
}

func (f folder) searches(t *testing.T, task string) (searches []search) {
	var all []search
	folder("testdata/searches").readJSON(t, filepath.Base(string(f))+".json", &all)
	for _, s := range all {
		if s.Task == task {
			searches = append(searches, s)
		}
	}
	require.NotEmpty(t, searches)
	return searches
}

func (want search) check(t *testing.T, g *generator) {
	generations, err := g.try(t.Context(), want.Parameters, want.Prompt)
	var results [][]int32
	for _, generation := range generations {
		results = append(results, tokenIDs(generation))
	}
	if assert.NoError(t, err) {
		assert.Equal(t, want.Results, results, "%.20q %v", want.Prompt, want.Parameters)
	}
}

func TestSearchesEqualTransformers(t *testing.T) {
	for _, files := range []folder{tiny("llama"), seq2seq("t5"), seq2seq("flan-t5"), seq2seq("bart")} {
		t.Run(filepath.Base(string(files)), func(t *testing.T) {
			host := orttest.Host(t)
			g, searches := loadOn(t, host, runtimes.Spec{Files: files}), files.searches(t, "")
			for _, want := range searches {
				want.check(t, g)
			}
			together := func(g *generator) {
				var callers sync.WaitGroup
				for _, want := range searches {
					callers.Go(func() { want.check(t, g) })
				}
				callers.Wait()
			}
			together(g)

			// Room for the widest search of the longest text, and no more.
			cramped := loadOn(t, host, runtimes.Spec{Files: files})
			require.NoError(t, g.Close())
			require.NoError(t, host.Memory.Reserve(t.Context(), host.Memory.Free()))
			host.Memory.Release(4 * 384 * cramped.Limits.TokenBytes)
			together(cramped)
		})
	}
}

func TestEncoderDecodersInHalfPrecision(t *testing.T) {
	for _, files := range []folder{seq2seq("t5"), seq2seq("flan-t5"), seq2seq("bart")} {
		full, half := load(t, files), loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, DType: "fp16"})
		want, got := full.one(t, nil, "The old mill stood"), half.one(t, nil, "The old mill stood")
		for i, token := range want.Tokens[:4] {
			assert.Equal(t, token.ID, got.Tokens[i].ID, files)
			assert.InDelta(t, token.Logprob, got.Tokens[i].Logprob, 0.05, files)
		}
	}
}

func TestATaskBringsItsPrefixItsDefaultsAndItsKey(t *testing.T) {
	files := seq2seq("t5")
	g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Task: "summarization"})
	want := files.searches(t, "summarization")[0]
	want.Parameters = v2.Parameters{"max_new_tokens": nil}
	want.check(t, g)
	reply, err := g.Infer(t.Context(), textRequest(nil, "T"))
	require.NoError(t, err)
	output, err := reply.Outputs[0].Strings()
	require.NoError(t, err)
	assert.Regexp(t, `^\{"summary_text": "`, output[0])

	translator := loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Task: "translation"})
	prefixed, err := translator.Tokenizer.IDs("sea: T", true)
	require.NoError(t, err)
	options := codecs.GenerateOptions{MaxNewTokens: 1, NumReturnSequences: 1, PromptDetails: true}
	read, err := translator.generate(t.Context(), "T", options, nil)
	require.NoError(t, err)
	assert.Equal(t, prefixed, tokenIDs(codecs.Generation{Tokens: read[0].Prompt}))
	_, err = New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Task: "translation_en_to_fr"})
	assert.ErrorContains(t, err, "translation_en_to_de")
}

func TestALongSourceIsRefusedOrCutAtItsEnd(t *testing.T) {
	g := load(t, seq2seq("flan-t5"))
	long := strings.Repeat("x", 400)
	_, err := g.try(t.Context(), nil, long)
	require.ErrorContains(t, err, "401 tokens exceed the model's limit of 300")
	assert.Equal(t, g.one(t, nil, long[:299]), g.one(t, v2.Parameters{"truncate": true}, long+" and the rest"))
}

func TestBeamsThatCouldNeverRunAreRefused(t *testing.T) {
	g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"max_sequences": int64(2)}})
	_, err := g.try(t.Context(), v2.Parameters{"num_beams": 3}, "T")
	require.ErrorContains(t, err, "--max-sequences")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

func TestASearchTakesOnePlaceInTheQueue(t *testing.T) {
	host := orttest.Host(t)
	host.MaxQueue = 2
	g := loadOn(t, host, runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"max_sequences": int64(4)}})
	// Each needs every slot, so the second waits.
	blocker := engine.Request{Prompt: []int32{1}, Sampling: sample.Options{Decoding: codecs.Decoding{NumBeams: 4}, MaxNewTokens: 900}}
	job, err := g.Engine.Submit(t.Context(), []engine.Request{blocker, blocker})
	require.NoError(t, err)
	defer job.Close()
	for g.Counts().Waiting > 1 {
		time.Sleep(time.Millisecond)
	}
	_, err = g.try(t.Context(), v2.Parameters{"num_beams": 4, "num_return_sequences": 4}, "T")
	assert.NoError(t, err)
}

func TestACallerWhoSetTruncateIsToldWhatElseToChange(t *testing.T) {
	for _, g := range []*generator{load(t, tiny("llama")), load(t, seq2seq("t5"))} {
		_, err := g.try(t.Context(), v2.Parameters{"truncate": 1500}, strings.Repeat("x", 2000))
		assert.ErrorContains(t, err, "set truncate to true or below 1500")
		_, err = g.try(t.Context(), v2.Parameters{"truncate": true, "max_new_tokens": 5000}, "The old mill stood")
		assert.ErrorContains(t, err, "max_new_tokens: 5000 exceeds the model's limit")
	}
}

func TestADefaultLengthRisesToMinLength(t *testing.T) {
	generation := load(t, tiny("llama")).one(t, v2.Parameters{"max_new_tokens": nil, "min_length": 300}, "The old mill stood")
	assert.Equal(t, 300, generation.PromptTokens+generation.GeneratedTokens)
}
