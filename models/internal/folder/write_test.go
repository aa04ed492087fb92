package folder

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writing(names ...string) func(string) error {
	return func(staging string) error {
		for _, name := range names {
			if err := os.WriteFile(filepath.Join(staging, name), nil, 0o600); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestARunKilledWhileMovingIsUndoneByTheNext(t *testing.T) {
	root, err := NewRoot(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, fill(root.Dir, writing("a", "b")))
	require.NoError(t, os.Rename(filepath.Join(root.Dir, "b"), filepath.Join(root.Dir, stagingName, contentName, "b")))
	listing, err := root.ReadDir(root.Dir)
	require.NoError(t, err)
	assert.True(t, listing.Unfinished)

	require.NoError(t, writing("mine")(root.Dir))
	require.ErrorContains(t, WriteWhole(root.Dir, writing("c")), "already holds mine")
	require.NoError(t, os.Remove(filepath.Join(root.Dir, "mine")))
	require.NoError(t, WriteWhole(root.Dir, writing("c")))
	names, err := namesIn(root.Dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"c"}, names)
}

func TestOneWriterAtATime(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteWhole(dir, func(staging string) error {
		assert.ErrorContains(t, WriteWhole(dir, writing("second")), "another process is writing")
		return writing("first")(staging)
	}))
	assert.FileExists(t, filepath.Join(dir, "first"))
}
