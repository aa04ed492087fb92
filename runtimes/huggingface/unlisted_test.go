package huggingface

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
)

// partialCache knows nothing of the files that it lacks.
type partialCache struct{ folder }

func (c partialCache) CheckListed(name string) error {
	if _, err := os.Stat(c.path(name)); err != nil {
		return errors.New("unknown: " + name)
	}
	return nil
}

func TestAPartlyCachedModelLoadsOnlyIfNoAbsentFileMatters(t *testing.T) {
	const encoders = "testdata/encoders/tiny/"
	noDefaults := tiny("gpt2").edited(t, nil)
	assert.NoError(t, os.Remove(noDefaults.path(source.GenerationConfigFile)))
	for _, c := range []struct {
		files         folder
		task, unknown string
	}{
		{files: tiny("gpt2")},
		{files: noDefaults, unknown: source.GenerationConfigFile},
		{files: encoders + "sentences-mean"},
		{files: encoders + "bert-sequence"},
		{files: encoders + "bert-states", task: "feature_extraction"},
		{files: encoders + "bert-states", unknown: source.ModulesFile},
		{files: encoders + "bert-states", task: "embeddings", unknown: source.ModulesFile},
		{files: encoders + "bert-ranking", unknown: source.ModulesFile},
	} {
		_, _, err := new(runtime).open(t.Context(), runtimes.Spec{Files: partialCache{c.files}, Task: c.task})
		if c.unknown == "" {
			assert.NoError(t, err, c.files)
		} else {
			assert.EqualError(t, err, "unknown: "+c.unknown, c.files)
		}
	}
}
