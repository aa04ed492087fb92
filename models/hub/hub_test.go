package hub

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestEnvironment(t *testing.T) {
	clearEnvironment(t)
	home := os.Getenv("HOME")
	assert.Equal(t, environment{
		cache: home + "/.cache/huggingface/hub", tokenFile: home + "/.cache/huggingface/token", sendsToken: true,
		endpoint:        "https://huggingface.co",
		metadataTimeout: 10 * time.Second, stallTimeout: 30 * time.Second,
	}, readEnvironment())

	// Each variable overrides those before it.
	for _, c := range []struct{ name, value, cache string }{
		{"XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", home + "/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "$HOME/old", home + "/old"},
		{"HF_HUB_CACHE", "/new", "/new"},
	} {
		t.Setenv(c.name, c.value)
		assert.Equal(t, c.cache, readEnvironment().cache)
	}

	require.NoError(t, os.Mkdir(home+"/hf", 0o700))
	require.NoError(t, os.WriteFile(home+"/hf/token", []byte("saved\n"), 0o600))
	assert.Equal(t, "saved", readEnvironment().token())
	for _, name := range []string{"HUGGING_FACE_HUB_TOKEN", "HF_TOKEN"} {
		t.Setenv(name, name+"\n")
		assert.Equal(t, name, readEnvironment().token())
	}
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	assert.Empty(t, readEnvironment().token())

	t.Setenv("TRANSFORMERS_OFFLINE", "Yes")
	assert.True(t, readEnvironment().offline)
	t.Setenv("HF_HUB_OFFLINE", "0")
	assert.False(t, readEnvironment().offline)

	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1e30")
	assert.Greater(t, readEnvironment().metadataTimeout, time.Hour)
}

func TestNoHomeFolder(t *testing.T) {
	m := newMockHub(t)
	t.Setenv("HOME", "")
	t.Setenv("HF_HUB_CACHE", "")
	_, err := m.client().Open(t.Context(), testID)
	assertMentions(t, err, "set HF_HOME")
}

func TestDownloadsOnlyWhatIsFetchedIntoTheStandardLayout(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	assert.Equal(t, []string{"config.json", "empty.txt", "generation.json", weightsName, "sub dir/a#b?%20.txt"}, list(t, files))
	assert.EqualValues(t, len(weights), stat(t, files, weightsName).Size)
	assert.Empty(t, m.take(isDownload))

	path, err := files.Fetch(t.Context(), "config.json")
	require.NoError(t, err)
	assert.Equal(t, m.path("snapshots", firstCommit, "config.json"), path)
	const blob = "blobs/ce013625030ba8dba906f756967f9e9ca394464a" // echo hello | git hash-object --stdin
	link, err := os.Readlink(path)
	require.NoError(t, err)
	assert.Equal(t, "../../"+blob, link)
	assert.Equal(t, []string{blob}, m.blobs(t))
	ref, err := os.ReadFile(m.path("refs/main"))
	require.NoError(t, err)
	assert.Equal(t, firstCommit, string(ref))

	for name, content := range m.files {
		requireContent(t, files, name, content)
	}
	assert.Contains(t, m.log.String(), `file=model.safetensors size="2.0 MiB" percent=100`)

	m.take(anyRequest)
	requireContent(t, m.open(t, testID), weightsName, weights)
	assert.Len(t, m.take(anyRequest), 1, "a second load asks only for the revision")
	requireContent(t, m.open(t, testID+"@"+firstCommit), weightsName, weights)
	assert.Empty(t, m.take(anyRequest), "a commit needs no request")

	_, err = files.Fetch(t.Context(), "absent.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = files.Stat(t.Context(), "sub dir")
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestStaysAtOneCommitAndSharesBlobsWithTheNext(t *testing.T) {
	m := newMockHub(t)
	first := m.open(t, testID+"@refs/pr/1")
	m.change(func() { m.head = secondCommit })
	requireContent(t, first, weightsName, weights)
	for _, r := range m.take(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/resolve/") }) {
		assert.Contains(t, r.URL.Path, firstCommit)
	}
	oldConfig := stat(t, first, "config.json")

	m.change(func() { m.files["config.json"] = []byte("howdy\n") })
	second := m.open(t, testID+"@refs/pr/1")
	assert.Equal(t, stat(t, first, weightsName), stat(t, second, weightsName))
	assert.NotEqual(t, oldConfig.Identity, stat(t, second, "config.json").Identity)
	requireContent(t, second, "config.json", []byte("howdy\n"))

	t.Setenv("HF_HUB_OFFLINE", "1")
	offline := m.open(t, testID+"@refs/pr/1")
	requireContent(t, offline, "config.json", []byte("howdy\n"))
	requireContent(t, offline, weightsName, weights)
	assert.Len(t, m.take(isDownload), 1)
}

func TestTokenStaysWithTheEndpoint(t *testing.T) {
	m := newMockHub(t)
	t.Setenv("HF_TOKEN", "hf_secret")
	files := m.open(t, testID)
	requireContent(t, files, weightsName, weights)
	requireContent(t, files, "config.json", []byte("hello\n"))
	tokens := map[string]string{}
	for _, r := range m.take(anyRequest) {
		tokens["http://"+r.Host] += "[" + r.Header.Get("Authorization") + "]"
	}
	assert.Equal(t, "[]", tokens[m.storage.URL])
	assert.Empty(t, strings.ReplaceAll(tokens[m.hub.URL], "[Bearer hf_secret]", ""))
	assert.NotContains(t, m.log.String(), "secret")
}

func TestRefusalsNameCauseAndFix(t *testing.T) {
	for _, c := range []struct {
		status   int
		code     string
		kind     v2.Kind
		mentions []string
	}{
		{401, "RepoNotFound", v2.NotFound, []string{"no such repository", "private", "set HF_TOKEN"}},
		{404, "RevisionNotFound", v2.NotFound, []string{"no such revision", "branch, tag or commit"}},
		{403, "DisabledRepo", v2.Invalid, []string{"disabled"}},
		{404, "", v2.NotFound, []string{"spelling", "revision", "HF_TOKEN"}},
		{403, "", v2.Invalid, []string{"private, gated", "HF_TOKEN"}},
		{503, "", v2.NotReady, []string{"503", "try again"}},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			m := newMockHub(t)
			m.on(anyRequest, func(w http.ResponseWriter, _ *http.Request) { refuse(w, c.status, c.code) })
			_, err := m.client().Open(t.Context(), testID+"@v2")
			assertMentions(t, err, append(c.mentions, testID+"@v2")...)
			assert.Equal(t, c.kind, v2.KindOf(err))
			assert.NoDirExists(t, m.path())
		})
	}
}

func TestGatedModel(t *testing.T) {
	m := newMockHub(t)
	m.on(isHead, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusUnauthorized, "GatedRepo") })
	_, err := m.open(t, testID).Fetch(t.Context(), "config.json")
	assertMentions(t, err, "config.json", "gated", m.hub.URL+"/"+testID, "set HF_TOKEN")
	assert.NotErrorIs(t, err, fs.ErrNotExist)

	t.Setenv("HF_TOKEN", "hf_secret")
	_, err = m.open(t, testID).Fetch(t.Context(), "config.json")
	assertMentions(t, err, "gated", "check that the token")
}

func TestEndpointThatIsNoHub(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	m.on(anyRequest, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"page"`)
		_, _ = io.WriteString(w, htmlPage)
	})
	_, err := m.client().Open(t.Context(), testID)
	assertMentions(t, err, "HTML page", "HF_ENDPOINT")
	_, err = files.Fetch(t.Context(), weightsName)
	assertMentions(t, err, weightsName, "HTML page")
	m.behave()
	requireContent(t, files, weightsName, weights)

	t.Setenv("HF_ENDPOINT", "no-scheme")
	_, err = m.client().Open(t.Context(), "org/other")
	assertMentions(t, err, "HF_ENDPOINT is not an address")
}

func TestHostileNamesStayInTheCache(t *testing.T) {
	m := newMockHub(t)
	hostile := []string{"../../../../escaped", "/absolute", "a/../../b", `..\b`, "bell\a", "", "."}
	for _, name := range hostile {
		m.files[name] = []byte("x")
	}
	files := m.open(t, testID)
	for _, name := range hostile {
		assert.NotContains(t, list(t, files), name)
		_, err := files.Fetch(t.Context(), name)
		assertMentions(t, err, "outside the repository")
	}

	for _, etag := range []string{"../../escaped", "..", "", "a/b", "a.incomplete", strings.Repeat("a", 300)} {
		m.on(isHead, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", `"`+etag+`"`)
			w.Header().Set("Content-Length", "6")
		})
		_, err := files.Fetch(t.Context(), "config.json")
		assertMentions(t, err, "config.json", "no usable ETag")
	}
	assert.Empty(t, m.take(isDownload))

	m.change(func() { m.head = "../../escaped" })
	_, err := m.client().Open(t.Context(), testID)
	assertMentions(t, err, "did not answer with a commit")
}

func TestLinkOutOfTheCacheIsRefused(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	requireContent(t, files, "config.json", []byte("hello\n"))
	outside := filepath.Join(t.TempDir(), "private")
	require.NoError(t, os.WriteFile(outside, []byte("{}"), 0o600))
	require.NoError(t, os.Symlink(outside, m.path("snapshots", firstCommit, "generation.json")))
	_, err := files.Fetch(t.Context(), "generation.json")
	assertMentions(t, err, "generation.json", "leads out of the cache")
}
