//go:build unix

package folder

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// modelIn makes the files in a repository, and opens its folder m.
func modelIn(t *testing.T, names ...string) *Files {
	root, err := NewRoot(t.TempDir())
	require.NoError(t, err)
	for _, name := range names {
		path := filepath.Join(root.Dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte("data"), 0o644))
	}
	return &Files{Root: root, Dir: filepath.Join(root.Dir, "m"), Label: "m"}
}

func TestList(t *testing.T) {
	files := modelIn(t, "m/b", "m/a/x", "m/.git/HEAD", "m/v2/model-settings.json", "m/v2/y", "common/z")
	require.NoError(t, os.Symlink("../common", filepath.Join(files.Dir, "c")))
	names, err := files.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"a/x", "b", "c/z"}, names)

	files.Shared = true
	names, err = files.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, names)
}

func TestFetch(t *testing.T) {
	files := modelIn(t, "m/a/x", "other/x")
	require.NoError(t, unix.Mkfifo(filepath.Join(files.Dir, "pipe"), 0o644))
	path, err := files.Fetch(t.Context(), "./a/x")
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(files.Dir, "a/x"), path)

	for _, name := range []string{"absent", "absent/x", "a/x/y"} {
		_, err = files.Fetch(t.Context(), name)
		assert.ErrorIs(t, err, fs.ErrNotExist, name)
	}
	for name, want := range map[string]string{
		"../other/x": "outside the model's folder", path: "outside the model's folder",
		"a": "not a regular file", "pipe": "not a regular file",
	} {
		_, err = files.Fetch(t.Context(), name)
		assert.ErrorContains(t, err, want, name)
	}
}

func TestASharedSnapshotCoversWhatWasAskedFor(t *testing.T) {
	files := modelIn(t, "m/graph", "m/weights", "m/neighbour")
	files.Shared = true
	snapshot := files.Snapshot(t.Context(), "graph")
	_, err := snapshot.Fetch(t.Context(), "weights")
	require.NoError(t, err)
	_, err = snapshot.Stat(t.Context(), "optional")
	require.ErrorIs(t, err, fs.ErrNotExist)

	for _, step := range [][2]string{{"neighbour", ""}, {"weights", "weights"}, {"optional", "optional"}} {
		require.NoError(t, os.WriteFile(filepath.Join(files.Dir, step[0]), []byte("DATA"), 0o644))
		assert.Equal(t, step[1], snapshot.Changed(t.Context(), files))
	}
}
