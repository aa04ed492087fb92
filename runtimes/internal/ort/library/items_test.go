package library

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/cached"
)

func TestOnlyOtherReleasesIdleLibrariesCanBeRemoved(t *testing.T) {
	source := Source{CacheDir: t.TempDir()}
	path := func(name string) string { return filepath.Join(source.CacheDir, "onnxruntime", name) }
	for _, name := range []string{"1.0.0-linux-amd64-cpu", "1.1.0-linux-amd64-cuda", "1.2.0-linux-amd64-cpu.partial", Version + "-linux-amd64-cpu", "mine"} {
		require.NoError(t, os.MkdirAll(path(name), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(path(name), linuxLibrary), []byte("code"), 0o666))
	}
	opened.Hold(filepath.Join(path("1.1.0-linux-amd64-cuda"), linuxLibrary))
	fetching := flock.New(path("1.2.0-linux-amd64-cpu.lock"))
	require.NoError(t, fetching.Lock())

	items := source.Items()
	require.Len(t, items, 4)
	idle, loaded, unfinished, current := items[0], items[1], items[2], items[3]
	assert.Equal(t, []bool{false, true, true}, []bool{idle.InUse, loaded.InUse, unfinished.InUse})
	assert.NotEmpty(t, current.Keep)
	assert.ErrorIs(t, loaded.Remove(), cached.ErrInUse)
	assert.ErrorIs(t, unfinished.Remove(), cached.ErrInUse)
	require.NoError(t, fetching.Close())
	require.NoError(t, unfinished.Remove())
	require.NoError(t, idle.Remove())
	assert.Len(t, source.Items(), 2)
}
