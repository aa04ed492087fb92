package endpoints

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
)

func TestALoneTextThatAHookSplitKeepsEveryVector(t *testing.T) {
	result := &codecs.Result{Embeddings: []codecs.Embedding{{Vector: []float32{1}}, {Vector: []float32{2}}}}
	reply, err := shape(result, codecs.TaskSentenceEmbeddings, true, forToolkit)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"embeddings": [][]float32{{1}, {2}}}, reply)
}
