package hub

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// downloaded fetches two files, and leaves them as a process that has ended would.
func downloaded(t *testing.T, m *mockHub) {
	files := m.open(t, testID)
	requireContent(t, files, weightsName, weights)
	requireContent(t, files, "config.json", []byte("hello\n"))
	assert.ErrorIs(t, onlyItem(t, m).Remove(), cached.ErrInUse)
	// A lock stays with the folder that it was taken on.
	old := filepath.Join(t.TempDir(), "old")
	require.NoError(t, os.Rename(m.path(), old))
	require.NoError(t, os.CopyFS(m.path(), os.DirFS(old)))
	requireContent(t, files, "config.json", []byte("hello\n"))
}

func onlyItem(t *testing.T, m *mockHub) cached.Item {
	items := m.client().Cached()
	require.Len(t, items, 1)
	return items[0]
}

func TestOurOwnDownloadsCanBeRemovedWhileTheHubHasThem(t *testing.T) {
	for _, noLinks := range []string{"0", "1"} {
		m := newMockHub(t)
		t.Setenv("HF_HUB_DISABLE_SYMLINKS", noLinks)
		downloaded(t, m)
		item := onlyItem(t, m)
		assert.Equal(t, testID, item.ID)
		assert.EqualValues(t, len(weights)+len("hello\n"), item.Bytes)
		assert.Empty(t, item.Keep)
		require.NoError(t, item.CheckSource(t.Context()))

		m.change(func() { m.files["config.json"] = []byte("rewritten") })
		assert.ErrorContains(t, item.CheckSource(t.Context()), "another config.json")
		m.on(anyRequest, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "RepoNotFound") })
		assert.Error(t, item.CheckSource(t.Context()))
		t.Setenv("HF_HUB_OFFLINE", "1")
		assert.ErrorContains(t, onlyItem(t, m).CheckSource(t.Context()), "HF_HUB_OFFLINE")

		require.NoError(t, item.Remove())
		assert.NoDirExists(t, m.path())
	}
}

func TestARepositoryWithAnyTraceOfAnotherToolStays(t *testing.T) {
	for _, trace := range []string{
		"blobs/abc", "blobs/abc.incomplete", "trees/" + firstCommit + ".json", ".no_exist/" + firstCommit + "/adapter_config.json",
		"snapshots/" + firstCommit + "/handler.py", "snapshots/" + firstCommit + "/config.json", "notes.txt",
	} {
		m := newMockHub(t)
		downloaded(t, m)
		listedBefore := onlyItem(t, m)
		require.NoError(t, os.MkdirAll(filepath.Dir(m.path(trace)), 0o777))
		require.NoError(t, os.WriteFile(m.path(trace), []byte("not from us"), 0o666))
		assert.NotEmpty(t, onlyItem(t, m).Keep, trace)
		assert.Error(t, listedBefore.Remove(), trace)
		assert.FileExists(t, m.path(trace))
	}
}
