package exported

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestASequenceThatSatAStepOutRunsNothingAgain(t *testing.T) {
	device, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	data, err := os.ReadFile("../../../huggingface/testdata/exports/gpt-neox/model.onnx")
	require.NoError(t, err)
	var model onnxpb.Model
	require.NoError(t, proto.Unmarshal(data, &model))
	graph, err := Describe("model.onnx", &model)
	require.NoError(t, err)
	session, err := ort.OpenBytes(data, ort.SessionOptions{Device: device})
	require.NoError(t, err)
	defer session.Close()
	graph.Session = session
	g, err := New(nil, graph, graph, 1)
	require.NoError(t, err)

	rows := []engine.Row{{Tokens: []int32{5, 6, 7}, Wanted: 3}}
	every, err := g.Run(rows)
	require.NoError(t, err)
	want := slices.Clone(every[2*g.Vocabulary:])
	// The sampler changes logits in place.
	clear(every)

	graph.Session = nil
	again, err := g.Run([]engine.Row{{Tokens: []int32{7}, Past: 2, Wanted: 1, State: rows[0].State}})
	require.NoError(t, err)
	require.Equal(t, want, again)

	graph.Session = session
	other, err := g.Run([]engine.Row{{Tokens: []int32{8}, Past: 2, Wanted: 1, State: rows[0].State}})
	require.NoError(t, err)
	require.NotEqual(t, want, other)
}
