package tensors

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPythonJSON(t *testing.T) {
	type labelScore struct {
		Label string  `json:"label"`
		Score float32 `json:"score"`
	}
	text, err := pythonJSON([]labelScore{{"é😀 <a>, \"b\": \\", 0.5}, {"\x7f\n", 1e-7}})
	require.NoError(t, err)
	assert.Equal(t, `[{"label": "\u00e9\ud83d\ude00 <a>, \"b\": \\", "score": 0.5}, {"label": "\u007f\n", "score": 1e-7}]`, string(text))
}
