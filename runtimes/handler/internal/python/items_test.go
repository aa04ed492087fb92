package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/cached"
)

func TestEnvironmentsAreNamedWithoutSecretsAndStayWhileHeld(t *testing.T) {
	cacheDir := t.TempDir()
	var markers []string
	for _, digit := range []string{"a", "b"} {
		dir := filepath.Join(cacheDir, environmentsDir, strings.Repeat(digit, 32))
		require.NoError(t, os.MkdirAll(dir, 0o777))
		write(t, dir, completeMarker, "# note\n--index-url https://me:secret@example.com\nnumpy==2.1\nhttps://me:secret@example.com/a.whl\nrich>=13\n")
		markers = append(markers, filepath.Join(dir, completeMarker))
	}
	require.True(t, used.Hold(markers[0]))

	items := Items(cacheDir)
	require.Len(t, items, 2)
	assert.Equal(t, "a handler's packages: numpy==2.1 rich", items[0].Purpose)
	assert.NotEmpty(t, items[1].Caution)
	assert.ErrorIs(t, items[0].Remove(), cached.ErrInUse)
	require.NoError(t, items[1].Remove())
	assert.Len(t, Items(cacheDir), 1)
}
