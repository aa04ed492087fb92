package huggingface

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
)

// pickled is the model with the weights that testdata/make_pickled.py saved, and no others.
func (f folder) pickled(t *testing.T) folder {
	files := f.with(t, folder(filepath.Join("testdata", "pickled", filepath.Base(string(f)))), "*")
	safetensors, err := filepath.Glob(files.path("*.safetensors*"))
	require.NoError(t, err)
	for _, path := range safetensors {
		require.NoError(t, os.Remove(path))
	}
	return files
}

func TestPyTorchWeightsGiveWhatTransformersDoes(t *testing.T) {
	for _, files := range []folder{tiny("llama"), tiny("llama2-linear")} {
		g := load(t, files.pickled(t))
		for _, want := range files.expected(t) {
			assert.Equal(t, want.Tokens, tokenIDs(g.one(t, nil, want.Prompt)), files)
		}
	}
	for _, files := range []folder{seq2seq("t5"), seq2seq("bart")} {
		files.searches(t, "")[0].check(t, load(t, files.pickled(t)))
	}
	masks := tinyEncoder("bert-masks")
	masks.encoderCases(t)[0].check(t, loadEncoder(t, runtimes.Spec{Files: masks.pickled(t)}))
}

func TestSafetensorsWinAndTheOtherWeightsAreNotRead(t *testing.T) {
	files := tiny("llama2-linear").edited(t, nil)
	require.NoError(t, os.WriteFile(files.path(source.TorchFile), []byte("damaged"), 0o644))
	load(t, files)
	require.NoError(t, os.Remove(files.path("model.safetensors.index.json")))
	requireRefusal(t, files, "pytorch_model.bin: this is not a PyTorch checkpoint")
}
