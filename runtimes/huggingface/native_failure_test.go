package huggingface

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// absentToken makes ONNX Runtime's lookup of embeddings fail. No request can
// carry it, so these tests hand it to the engine and the batcher themselves.
const absentToken = 1 << 20

// besideFailures has fail run before, between and after the checks, all at once.
func besideFailures(checks []func(), fail func()) {
	for range 3 {
		var callers sync.WaitGroup
		for _, check := range checks {
			callers.Go(fail)
			callers.Go(check)
		}
		callers.Wait()
	}
}

func TestAFailedNativeRunOfAGeneratorFailsOnlyItsRequest(t *testing.T) {
	g := load(t, tiny("llama"))
	var checks []func()
	for _, want := range tiny("llama").expected(t) {
		checks = append(checks, func() {
			got, err := g.try(t.Context(), nil, want.Prompt)
			if assert.NoError(t, err) {
				assert.Equal(t, want.Tokens, tokenIDs(got[0]))
			}
		})
	}
	besideFailures(checks, func() {
		job, err := g.Engine.Submit(t.Context(), []engine.Request{{Prompt: []int32{0, absentToken}, Sampling: sample.Options{MaxNewTokens: 4}}})
		if assert.NoError(t, err) {
			defer job.Close()
			_, err = job.Next()
			assert.ErrorContains(t, err, "run the model")
		}
	})
}

func TestAFailedNativeRunOfAnEncoderFailsOnlyItsRequest(t *testing.T) {
	files := tinyEncoder("bert-sequence")
	model := loadEncoder(t, runtimes.Spec{Files: files})
	var checks []func()
	for _, c := range files.encoderCases(t) {
		if c.Task == model.Info().Task {
			checks = append(checks, func() { c.check(t, model) })
		}
	}
	require.NotEmpty(t, checks)
	besideFailures(checks, func() {
		_, err := model.Batcher.Run(t.Context(), []encoder.Sequence{{IDs: []int32{2, absentToken, 3}, Types: make([]int32, 3), Wanted: []int32{0}}})
		assert.ErrorContains(t, err, "Gather")
	})
}
