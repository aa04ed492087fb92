package endpoints

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
)

func TestALoneTextThatAHookSplitKeepsEveryVector(t *testing.T) {
	result := &codecs.Result{Embeddings: [][]float32{{1}, {2}}}
	reply := shape(result, codecs.TaskSentenceEmbeddings, true, forToolkit)
	assert.Equal(t, map[string]any{"embeddings": [][]float32{{1}, {2}}}, reply)
}
