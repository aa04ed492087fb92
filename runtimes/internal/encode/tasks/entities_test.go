package tasks

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOverflowedLogitShowsInTheScore(t *testing.T) {
	scores := Softmax([]float32{0, float32(math.Inf(1))})
	entities := Tagger{Labels: []string{"O", "B-PER"}, Ignored: []string{"O"}}.Entities([]Token{{Scores: scores}})
	require.Len(t, entities, 1)
	assert.True(t, math.IsNaN(float64(entities[0].Score)))
}
