package hub

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// freeze makes a tree read-only and returns a description of it, which also
// shows writes by a user whom permissions do not stop.
func freeze(t *testing.T, root string) (tree []string) {
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		tree = append(tree, fmt.Sprint(path, info.Size(), info.ModTime()))
		if !info.IsDir() {
			return nil
		}
		t.Cleanup(func() { _ = os.Chmod(path, 0o700) })
		return os.Chmod(path, 0o500)
	}))
	return tree
}

func TestOfflineLooksAsOnlineDid(t *testing.T) {
	m := newMockHub(t)
	online := m.open(t, testID)
	requireContent(t, online, weightsName, weights)
	names, fetched, unfetched := list(t, online), stat(t, online, weightsName), stat(t, online, "config.json")
	m.take(anyRequest)
	before := freeze(t, m.cache)

	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, source := range []string{testID, testID + "@" + firstCommit} {
		offline := m.open(t, source)
		assert.Equal(t, names, list(t, offline))
		assert.Equal(t, fetched, stat(t, offline, weightsName))
		assert.Equal(t, unfetched, stat(t, offline, "config.json"))
		requireContent(t, offline, weightsName, weights)

		_, err := offline.Fetch(t.Context(), "generation.json")
		assertMentions(t, err, "generation.json", "not in the cache", "HF_HUB_OFFLINE", "ortserve pull "+source)
		assert.NotErrorIs(t, err, fs.ErrNotExist, "a file of the model must not pass for an optional one")
		_, err = offline.Fetch(t.Context(), "absent.json")
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
	for _, source := range []string{"org/other", testID + "@v2"} {
		_, err := m.client().Open(t.Context(), source)
		assertMentions(t, err, source, m.cache, "HF_HUB_OFFLINE", "ortserve pull")
	}
	assert.Empty(t, m.take(anyRequest))
	assert.Equal(t, before, freeze(t, m.cache))
}

func TestCacheFilledByAnotherClient(t *testing.T) {
	m := newMockHub(t)
	online := m.open(t, testID)
	requireContent(t, online, weightsName, weights)
	want := stat(t, online, weightsName)
	require.NoError(t, os.RemoveAll(m.path(".ortserve")))
	require.NoError(t, os.WriteFile(m.path("snapshots", firstCommit, "config.json"), []byte("a plain file"), 0o600))
	require.NoError(t, os.Symlink("../../blobs/gone", m.path("snapshots", firstCommit, "generation.json")))

	t.Setenv("HF_HUB_OFFLINE", "1")
	offline := m.open(t, testID)
	assert.Equal(t, []string{"config.json", weightsName}, list(t, offline))
	assert.Equal(t, want, stat(t, offline, weightsName))
	plain := stat(t, offline, "config.json")
	_, err := offline.Fetch(t.Context(), "generation.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assertMentions(t, err, "generation.json", "ortserve pull")
	partial := offline.(*snapshot)
	assert.NoError(t, partial.CheckListed("config.json"))
	assertMentions(t, partial.CheckListed("modules.json"), "modules.json", "ortserve pull")
	require.NoError(t, os.MkdirAll(m.path(".no_exist", firstCommit), 0o700))
	require.NoError(t, os.WriteFile(m.path(".no_exist", firstCommit, "modules.json"), nil, 0o600))
	assert.NoError(t, partial.CheckListed("modules.json"))

	t.Setenv("HF_HUB_OFFLINE", "")
	online = m.open(t, testID)
	assert.Equal(t, plain, stat(t, online, "config.json"))
	requireContent(t, online, "config.json", []byte("a plain file"))
	requireContent(t, online, "generation.json", []byte("{}"))

	m.on(isHead, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "GatedRepo") })
	assert.Equal(t, want, stat(t, online, weightsName), "a gated model that is cached needs no token")
}

func TestFilledCacheOutlastsTheHub(t *testing.T) {
	for name, fail := range map[string]func(*testing.T, *mockHub){
		"down": func(_ *testing.T, m *mockHub) { m.hub.Close() },
		"failing": func(_ *testing.T, m *mockHub) {
			m.on(anyRequest, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusBadGateway, "") })
		},
		"silent": func(t *testing.T, m *mockHub) {
			t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.02")
			m.on(anyRequest, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t)
			requireContent(t, m.open(t, testID), weightsName, weights)
			m.take(anyRequest)
			fail(t, m)

			files := m.open(t, testID)
			requireContent(t, files, weightsName, weights)
			_, err := files.Fetch(t.Context(), "config.json")
			assertMentions(t, err, "config.json", "not in the cache", m.hub.URL)
			assert.LessOrEqual(t, len(m.take(anyRequest)), 1)
			assert.Contains(t, m.log.String(), "using the cached copy")

			_, err = m.client().Open(t.Context(), "org/other")
			assertMentions(t, err, "org/other", m.hub.URL)
		})
	}
}

func TestDamagedCachedFile(t *testing.T) {
	for cause, content := range map[string][]byte{"cut off": weights[:1000], "HTML page": []byte(htmlPage)} {
		t.Run(cause, func(t *testing.T) {
			m := newMockHub(t)
			requireContent(t, m.open(t, testID), weightsName, weights)
			require.NoError(t, os.WriteFile(m.path("blobs", etagOf(weights)), content, 0o600))

			t.Setenv("HF_HUB_OFFLINE", "1")
			_, err := m.open(t, testID).Fetch(t.Context(), weightsName)
			assertMentions(t, err, weightsName, cause, "ortserve pull")

			t.Setenv("HF_HUB_OFFLINE", "")
			requireContent(t, m.open(t, testID), weightsName, weights)
		})
	}
}
