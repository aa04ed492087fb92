package tokenizer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSharingGivesTheSameTokensAndKeepsNoneAfterTheLastUse(t *testing.T) {
	plain := loadSmall(t, smallModels(t)[0])
	const query = "Where does the old mill stand?"
	sharing := plain.Sharing([]string{query, "By the river", query, "On a hill"})
	for i, text := range []string{"By the river", "On a hill"} {
		want, err := plain.EncodePair(query, text, true)
		require.NoError(t, err)
		got, err := sharing.EncodePair(query, text, true)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Len(t, sharing.shared.kept, 1-i)
	}
}
