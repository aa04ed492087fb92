package generate

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestTokenIDsSpellBoundedText(t *testing.T) {
	aByteEach := func(ids []int32) (string, error) { return strings.Repeat("x", len(ids)), nil }
	mebibytes := slices.Repeat([][]int32{make([]int32, 1<<20)}, 17)
	_, err := spell(mebibytes, aByteEach)
	require.ErrorContains(t, err, "spell more than 16777216 bytes")
	assert.Equal(t, v2.TooLarge, v2.KindOf(err))
	_, err = spell(mebibytes[1:], aByteEach)
	require.NoError(t, err)
}
