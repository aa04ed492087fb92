package onnx

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/onnx/internal/rowflow"
)

// A graph is followed and rewritten before ONNX Runtime has checked it, so it can be anything.
func FuzzUncheckedGraph(f *testing.F) {
	for _, pattern := range []string{"testdata/*.onnx", "testdata/apart/*.onnx", "testdata/mixing/*.onnx"} {
		seeds, err := filepath.Glob(pattern)
		require.NoError(f, err)
		require.NotEmpty(f, seeds, pattern)
		for _, seed := range seeds {
			data, err := os.ReadFile(seed)
			require.NoError(f, err)
			f.Add(data)
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "model.onnx"), data, 0o644))
		g, err := readGraph(t.Context(), folder(dir), "model.onnx")
		if err != nil {
			return
		}
		options := rowflow.Options{Inputs: map[string][]int64{}}
		for _, input := range g.Model.Graph.Input {
			var shape []int64
			for _, dim := range input.GetType().GetTensorType().GetShape().GetDim() {
				shape = append(shape, max(-1, cmp.Or(dim.GetDimValue(), -1)))
			}
			options.Inputs[input.GetName()] = shape
		}
		written := proto.Clone(g.Model)
		flow := rowflow.Follow(g.Model, options)
		for _, output := range g.Model.Graph.Output {
			_ = flow.Obstacle(output.GetName())
		}
		require.True(t, proto.Equal(written, g.Model), "following a graph changed it")

		g.splitSequences(nil)
		g.guard()
		_, err = proto.Marshal(g.Model)
		require.NoError(t, err)
	})
}
