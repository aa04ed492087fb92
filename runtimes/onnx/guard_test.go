package onnx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

func TestOnlyWhatACallerCanBreakIsGuarded(t *testing.T) {
	for name, guarded := range map[string]bool{"add": false, "conv": false, "loop": true, "multi-output": false, "lstm": true, "gru-in-a-branch": true} {
		g, err := readGraph(t.Context(), folder("testdata"), name+".onnx")
		require.NoError(t, err)
		written := proto.Clone(g.Model)
		g.guard()
		assert.Equal(t, guarded, !proto.Equal(written, g.Model), name)
	}
}
