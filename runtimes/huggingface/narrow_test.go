package huggingface

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

func narrowAndWide(t *testing.T, s subject) (narrow, wide graph.Target) {
	narrow, err := s.chooseTarget("auto", false)
	require.NoError(t, err)
	wide = narrow
	wide.Weights = onnxpb.DataType_FLOAT
	return narrow, wide
}

func TestNarrowWeightsGiveTheLogitsOfFP32(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		narrow, wide := narrowAndWide(t, newSubject(t, files))
		assert.Equal(t, firstLogits(t, files, wide), firstLogits(t, files, narrow))
	})
}

func TestABFloat16CheckpointKeepsItsSize(t *testing.T) {
	s := newSubject(t, tiny("llama"))
	narrow, wide := narrowAndWide(t, s)
	stored := func(target graph.Target) int64 {
		info, err := os.Stat(filepath.Join(s.build(target), graph.DataFile))
		require.NoError(t, err)
		return info.Size()
	}
	// Both have the same rotary tables, which weigh a lot in so small a model.
	assert.InEpsilon(t, s.ShardBytes(), stored(wide)-stored(narrow), 0.1)
	assert.Equal(t, s.ShardBytes(), convert.GraphBytes(s.Model, narrow))
}
