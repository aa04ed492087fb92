package huggingface

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// variant is written by testdata/make_variants.py. Only an encoder's has a task.
type variant struct {
	Base, Task, Prompt string
	Tokens             []int32
	Logprobs, Scores   []float64
}

func readVariant(t *testing.T, name string) (folder, variant) {
	return readChanges(t, folder(filepath.Join("testdata", "variants", name)))
}

func readChanges(t *testing.T, changes folder) (files folder, want variant) {
	changes.readJSON(t, "expected.json", &want)
	return folder(filepath.Join("testdata", want.Base)).with(t, changes, "*"), want
}

func (want variant) check(t *testing.T, files folder) {
	var values []float64
	if want.Task == "" {
		got := load(t, files).one(t, v2.Parameters{"max_new_tokens": 12}, want.Prompt)
		require.Equal(t, want.Tokens, tokenIDs(got))
		for _, token := range got.Tokens {
			values = append(values, float64(token.Logprob))
		}
		assert.InDeltaSlice(t, want.Logprobs, values, tolerance)
		return
	}
	request := encoderCase{Inputs: map[string][]any{"args": {want.Prompt}}}
	output, err := request.run(t.Context(), loadEncoder(t, runtimes.Spec{Files: files, Task: want.Task}))
	require.NoError(t, err)
	require.Len(t, output, len(want.Scores))
	for _, item := range output {
		values = append(values, item.(map[string]any)["score"].(float64))
	}
	assert.InDeltaSlice(t, want.Scores, values, 1e-5)
}

func TestFoldersAreReadAsTransformersReadsThem(t *testing.T) {
	entries, err := os.ReadDir(filepath.Join("testdata", "variants"))
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			files, want := readVariant(t, entry.Name())
			want.check(t, files)
		})
	}
}

func TestRopeKwargsApplyToAFolderFromTransformers5(t *testing.T) {
	saved, _ := readVariant(t, "llama3-saved")
	var config map[string]any
	tiny("llama3").readJSON(t, source.ConfigFile, &config)
	otherTheta := maps.Clone(config["rope_scaling"].(map[string]any))
	otherTheta["rope_theta"] = 100
	want := tiny("llama3").expected(t)[3]
	for key, rope := range map[string]any{
		"rope_scaling": map[string]any{"rope_type": "default", "rope_theta": config["rope_theta"]},
		"rope_theta":   otherTheta,
	} {
		spec := runtimes.Spec{Files: saved.edited(t, map[string]any{"rope_parameters": rope})}
		spec.Extra = v2.Parameters{"model_kwargs": map[string]any{key: config[key]}}
		want.check(t, loadOn(t, orttest.Host(t), spec).one(t, nil, want.Prompt))
	}
}

func TestAnAdapterBesideTheWeightsIsRefused(t *testing.T) {
	for _, base := range []folder{tiny("llama"), seq2seq("t5"), tinyEncoder("bert-sequence"), tinyEncoder("sentences-mean")} {
		files := base.edited(t, nil)
		require.NoError(t, os.WriteFile(files.path("adapter_config.json"), []byte(`{"peft_type": "LORA"}`), 0o644))
		requireRefusal(t, files, "has a PEFT adapter (adapter_config.json)")
	}
}
