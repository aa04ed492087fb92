//go:build integration

package huggingface

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// No API scores a given text under an encoder-decoder, so bench/accuracy.py
// cannot measure this. The text is the same: Newton's Opticks, as Go ships it.
func TestInt8KeepsAnEncoderDecodersPerplexity(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	book, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	if os.IsNotExist(err) {
		t.Skip("this copy of Go lacks its test data")
	}
	require.NoError(t, err)
	files, words := snapshot(t, "google/flan-t5-small"), strings.Fields(string(book))
	full := continuationPerplexity(t, files, "fp32", words)
	loss := func(dtype string) float64 {
		loss := continuationPerplexity(t, files, dtype, words)/full - 1
		t.Logf("%s: %+.1f%% on %.2f", dtype, 100*loss, full)
		return loss
	}
	assert.InDelta(t, 0, loss("int8"), 0.02)
	assert.NotZero(t, loss("int4"), "nothing was quantized")
}

// continuationPerplexity is that of the 48 tokens that follow each of 32 sources of 100 words.
func continuationPerplexity(t *testing.T, files folder, dtype string, words []string) float64 {
	const passages, sourceWords, steps = 32, 100, 48
	s, model := bareGraph(t, files, cpuTargets(t, dtype)[0])
	const blocks, sourceBlocks = 2, 16
	require.NoError(t, model.Resize(blocks+sourceBlocks))
	ids := func(words []string) []int32 {
		ids, err := s.Tokenizer.IDs(strings.Join(words, " "), true)
		require.NoError(t, err)
		return ids
	}
	var surprise float64
	for i := range passages {
		passage := words[1000+i*(len(words)-2000)/passages:]
		target := ids(passage[sourceWords:][:steps])[:steps]
		row := engine.Row{
			// T5 starts from token 0.
			Tokens: append([]int32{0}, target[:steps-1]...), Wanted: steps, Blocks: blockRange(0, blocks),
			Source: ids(passage[:sourceWords]), SourceBlocks: blockRange(blocks, sourceBlocks),
		}
		require.NoError(t, model.Encode(&row))
		logits, err := model.Run([]engine.Row{row})
		require.NoError(t, err)
		for step, token := range target {
			next := logits[step*len(logits)/steps:][:len(logits)/steps]
			surprise += float64(sample.LogSumExp(next) - next[token])
		}
	}
	return math.Exp(surprise / (passages * steps))
}
