package hub

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestTheChecksumOnARedirectBeatsTheStoragesETag(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	m.on(func(r *http.Request) bool { return isHead(r) && r.URL.Path != "/content" }, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Linked-Etag", strconv.Quote(etagOf(weights)))
		http.Redirect(w, r, m.storage.URL+"/content?name="+weightsName, http.StatusFound)
	})
	requireContent(t, files, weightsName, weights)
	assert.Equal(t, []string{"blobs/" + etagOf(weights)}, m.blobs(t))
	assert.Empty(t, m.take(func(r *http.Request) bool { return isHead(r) && r.URL.Path == "/content" }), "storage may refuse a HEAD")
}

func TestAnotherClientsStoppedDownloadIsNotTakenForTheModel(t *testing.T) {
	m := newMockHub(t)
	requireContent(t, m.open(t, testID), weightsName, weights)
	require.NoError(t, os.RemoveAll(m.path(".ortserve")))
	require.NoError(t, os.Mkdir(m.path("trees"), 0o700))
	require.NoError(t, os.WriteFile(m.path("trees", firstCommit+".json"), []byte(`{"format_version": 1, "files": {
		"generation.json": {"size": 2, "blob_id": "a"}, "model.safetensors": {"size": 9, "blob_id": "b"}, "../x": {}}}`), 0o600))

	t.Setenv("HF_HUB_OFFLINE", "1")
	offline := m.open(t, testID)
	assert.Equal(t, []string{"generation.json", weightsName}, list(t, offline))
	requireContent(t, offline, weightsName, weights)
	_, err := offline.Fetch(t.Context(), "generation.json")
	assertMentions(t, err, "generation.json", "not in the cache")
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestWithoutSymbolicLinks(t *testing.T) {
	m := newMockHub(t)
	linked := m.open(t, testID)
	requireContent(t, linked, weightsName, weights)

	t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
	m.change(func() { m.head = secondCommit })
	for name, content := range map[string][]byte{weightsName: weights, "generation.json": []byte("{}")} {
		requireContent(t, m.open(t, testID), name, content)
		info, err := os.Lstat(m.path("snapshots", secondCommit, name))
		require.NoError(t, err)
		assert.True(t, info.Mode().IsRegular())
	}
	assert.Equal(t, []string{"blobs/" + etagOf(weights)}, m.blobs(t), "the first commit still links to it")
}

func TestWithoutLocks(t *testing.T) {
	m := newMockHub(t)
	client := m.client()
	client.tryLock = func(*flock.Flock) (bool, error) { return false, syscall.ENOSYS }
	files, err := client.Open(t.Context(), testID)
	require.NoError(t, err)
	var sharers sync.WaitGroup
	for range 4 {
		sharers.Go(func() {
			_, err := files.Fetch(t.Context(), weightsName)
			assert.NoError(t, err)
		})
	}
	sharers.Wait()
	requireContent(t, files, weightsName, weights)
	assert.Len(t, m.blobs(t), 1)
}

func TestAbandonedDownloadsAreRemoved(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	requireContent(t, files, "generation.json", []byte("{}"))
	held := flock.New(m.cache + "/.locks/models--org--model/held.lock")
	require.NoError(t, held.Lock())
	defer held.Close()
	stays := map[string]bool{
		"blobs/old.incomplete": false, "blobs/old.1a2b.incomplete": false, ".ortserve-X": false, ".main123": false,
		"blobs/held.incomplete": true, "blobs/finished": true, "blobs/recent.incomplete": true,
	}
	then := time.Now().Add(-2 * abandonedAfter)
	for name := range stays {
		require.NoError(t, os.WriteFile(m.path(name), []byte("x"), 0o600))
		if name != "blobs/recent.incomplete" {
			require.NoError(t, os.Chtimes(m.path(name), then, then))
		}
	}
	requireContent(t, files, weightsName, weights)
	for name, want := range stays {
		_, err := os.Stat(m.path(name))
		assert.Equal(t, want, err == nil, name)
	}
}

func TestOnlyWhatMayPassIsNotReady(t *testing.T) {
	m := newMockHub(t)
	requireContent(t, m.open(t, testID), "generation.json", []byte("{}"))
	for status, mayPass := range map[int]bool{http.StatusBadGateway: true, http.StatusTooManyRequests: true, http.StatusUnauthorized: false} {
		m.on(anyRequest, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		_, uncached := m.client().Open(t.Context(), "org/other")
		_, halfCached := m.open(t, testID).Fetch(t.Context(), weightsName)
		for _, err := range []error{uncached, halfCached} {
			require.Error(t, err)
			assert.Equal(t, mayPass, v2.KindOf(err) == v2.NotReady, err.Error())
		}
	}
}

func TestRequestedPause(t *testing.T) {
	pause := func(status int, header http.Header) time.Duration {
		return requestedPause(&http.Response{StatusCode: status, Header: header})
	}
	rateLimit := http.Header{"Ratelimit": {`"api";r=0;t=55`}}
	assert.Equal(t, 56*time.Second, pause(http.StatusTooManyRequests, rateLimit))
	assert.Zero(t, pause(http.StatusBadGateway, rateLimit), "every reply has the header")
	assert.Equal(t, 8*time.Second, pause(http.StatusServiceUnavailable, http.Header{"Retry-After": {"7"}}))
	assert.Equal(t, 291*time.Second, pause(http.StatusTooManyRequests, http.Header{"Ratelimit": {`"resolvers"; r=0; t=290`}}))
	assert.Equal(t, 3*time.Second, pause(http.StatusTooManyRequests, http.Header{"Ratelimit": {`"api";r=400;t=290`}, "Retry-After": {"2"}}),
		"a quota with room is not what refused")
}

func TestASavedTokenMayChangeWhileTheServerRuns(t *testing.T) {
	m := newMockHub(t)
	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("HF_TOKEN_PATH", file)
	require.NoError(t, os.WriteFile(file, []byte("expired"), 0o600))
	m.on(func(r *http.Request) bool { return r.Header.Get("Authorization") != "Bearer renewed" },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	client := m.client()
	_, err := client.Open(t.Context(), testID)
	assertMentions(t, err, "expired", "hf auth login")

	require.NoError(t, os.WriteFile(file, []byte("renewed"), 0o600))
	_, err = client.Open(t.Context(), testID)
	assert.NoError(t, err)
}

func TestARepositoryThatGitHashesWithSHA256(t *testing.T) {
	m := newMockHub(t)
	m.head = strings.Repeat("3", 64)
	content := m.file("config.json")
	m.on(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/config.json") }, func(w http.ResponseWriter, _ *http.Request) {
		// What `git hash-object` prints for this content in such a repository.
		w.Header().Set("ETag", `"2cf8d83d9ee29543b34a87727421fdecb7e3f3a183d337639025de576db9ebb4"`)
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = w.Write(content)
	})
	requireContent(t, m.open(t, testID), "config.json", content)
	requireContent(t, m.open(t, testID), weightsName, weights)

	t.Setenv("HF_HUB_OFFLINE", "1")
	requireContent(t, m.open(t, testID+"@"+m.head), weightsName, weights)
}

func TestARefusalByTheStorageNamesItsHost(t *testing.T) {
	m := newMockHub(t)
	t.Setenv("HF_TOKEN", "hf_good")
	m.on(isDownload, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	_, err := m.open(t, testID).Fetch(t.Context(), weightsName)
	assertMentions(t, err, m.storage.Listener.Addr().String()+", where", "403", "firewall")
	assert.NotRegexp(t, "token|signature", err.Error())
}

func TestTokensAsPeoplePasteThem(t *testing.T) {
	m := newMockHub(t)
	t.Setenv("HF_HUB_TOKEN", "\uFEFFhf_ab\r\ncd \n")
	m.open(t, testID)
	assert.Equal(t, "Bearer hf_abcd", m.take(anyRequest)[0].Header.Get("Authorization"))

	t.Setenv("HF_HUB_TOKEN", "")
	t.Setenv("HF_TOKEN_PATH", filepath.Join(t.TempDir(), "token"))
	require.NoError(t, os.WriteFile(os.Getenv("HF_TOKEN_PATH"), []byte("\xff\xfeh\x00f\x00\r\x00\n\x00"), 0o600))
	m.open(t, testID)
	assert.Equal(t, "Bearer hf", m.take(anyRequest)[0].Header.Get("Authorization"), "PowerShell writes UTF-16")

	t.Setenv("HF_TOKEN", "“hf_secret”")
	_, err := m.client().Open(t.Context(), testID)
	assertMentions(t, err, "HF_TOKEN", "characters")
	assert.NotContains(t, err.Error(), "hf_secret")
}

func TestAnUnknownAuthorityNamesTheVariable(t *testing.T) {
	m := newMockHub(t)
	mirror := httptest.NewTLSServer(http.NotFoundHandler())
	defer mirror.Close()
	t.Setenv("HF_ENDPOINT", mirror.URL)
	_, err := m.client().Open(t.Context(), testID)
	assertMentions(t, err, "SSL_CERT_FILE")
	assert.NotContains(t, m.log.String(), "retrying")
}

func TestProxyVariables(t *testing.T) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		t.Setenv(name, "")
	}
	// Each variable overrides those before it. No request is made.
	for _, c := range []struct {
		name, value string
		want        *url.URL
	}{
		{"ALL_PROXY", "socks5://all.invalid:1", &url.URL{Scheme: "socks5", Host: "all.invalid:1"}},
		{"HTTPS_PROXY", "secure.invalid:2", &url.URL{Scheme: "http", Host: "secure.invalid:2"}},
		{"NO_PROXY", "hub.invalid", nil},
	} {
		t.Setenv(c.name, c.value)
		proxy, err := readProxies()(&url.URL{Scheme: "https", Host: "hub.invalid"})
		require.NoError(t, err)
		assert.Equal(t, c.want, proxy, c.name)
	}
}
