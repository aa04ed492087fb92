package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes"
)

const (
	testID       = "org/model"
	firstCommit  = "1111111111111111111111111111111111111111"
	secondCommit = "2222222222222222222222222222222222222222"
	weightsName  = "model.safetensors"
	htmlPage     = "<!doctype html><html><body>Please sign in</body></html>"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var weights = func() []byte {
	content := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}()

// mockHub answers as the Hub does: a small file through a relative redirect,
// and a large one through a redirect to storage on another host.
type mockHub struct {
	hub, storage *httptest.Server
	cache        string
	log          bytes.Buffer

	mu       sync.Mutex
	head     string
	files    map[string][]byte
	requests []*http.Request
	// intercept may answer a request to either server, and says if it did.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newMockHub(t *testing.T) *mockHub {
	m := &mockHub{head: firstCommit, cache: t.TempDir(), files: map[string][]byte{
		"config.json":         []byte("hello\n"),
		"generation.json":     []byte("{}"),
		"empty.txt":           {},
		"sub dir/a#b?%20.txt": []byte("odd"),
		weightsName:           weights,
	}}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/org/model/revision/{revision}", m.serveRevision)
	mux.HandleFunc("/org/model/resolve/{commit}/{name...}", m.serveResolve)
	mux.HandleFunc("/content", m.serveContent)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.requests = append(m.requests, r.Clone(r.Context()))
		intercept := m.intercept
		m.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			mux.ServeHTTP(w, r)
		}
	})
	m.hub, m.storage = httptest.NewServer(handler), httptest.NewServer(handler)
	t.Cleanup(m.hub.Close)
	t.Cleanup(m.storage.Close)

	clearEnvironment(t)
	t.Setenv("HF_ENDPOINT", m.hub.URL+"/")
	t.Setenv("HF_HUB_CACHE", m.cache)
	return m
}

func clearEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "TRANSFORMERS_OFFLINE" || name == "XDG_CACHE_HOME" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
}

func (m *mockHub) serveRevision(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains([]string{"main", "refs/pr/1", m.head}, r.PathValue("revision")) {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	var siblings []map[string]string
	for name := range m.files {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": m.head, "siblings": siblings})
}

func (m *mockHub) file(name string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.files[name]
}

func etagOf(content []byte) string {
	if len(content) >= smallFile {
		return fmt.Sprintf("%x", sha256.Sum256(content))
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func (m *mockHub) serveResolve(w http.ResponseWriter, r *http.Request) {
	content, target := m.file(r.PathValue("name")), "/content?name="+url.QueryEscape(r.PathValue("name"))
	w.Header().Set("X-Repo-Commit", r.PathValue("commit"))
	w.Header().Set("X-Linked-Etag", strconv.Quote(etagOf(content)))
	if len(content) < smallFile {
		http.Redirect(w, r, target, http.StatusTemporaryRedirect)
		return
	}
	w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
	http.Redirect(w, r, m.storage.URL+target+"&signature=secret", http.StatusFound)
}

func (m *mockHub) serveContent(w http.ResponseWriter, r *http.Request) {
	content := m.file(r.FormValue("name"))
	w.Header().Set("ETag", `"storage"`)
	if len(content) < smallFile {
		w.Header().Set("ETag", `W/`+strconv.Quote(etagOf(content)))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

// change edits the repository or the interception.
func (m *mockHub) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

// on has handle answer the requests that match.
func (m *mockHub) on(match func(*http.Request) bool, handle http.HandlerFunc) {
	m.change(func() {
		m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if !match(r) {
				return false
			}
			handle(w, r)
			return true
		}
	})
}

func (m *mockHub) behave() { m.change(func() { m.intercept = nil }) }

func anyRequest(*http.Request) bool   { return true }
func isHead(r *http.Request) bool     { return r.Method == http.MethodHead }
func isDownload(r *http.Request) bool { return r.Method == http.MethodGet && r.URL.Path == "/content" }

// take returns the matching requests since it was last called.
func (m *mockHub) take(match func(*http.Request) bool) []*http.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := slices.DeleteFunc(m.requests, func(r *http.Request) bool { return !match(r) })
	m.requests = nil
	return taken
}

func (m *mockHub) client() *Client {
	client := New(Options{Logger: slog.New(slog.NewTextHandler(&m.log, nil))})
	client.remote.firstPause = time.Microsecond
	return client
}

func (m *mockHub) open(t *testing.T, source string) runtimes.Files {
	t.Helper()
	files, err := m.client().Open(t.Context(), source)
	require.NoError(t, err)
	return files
}

func (m *mockHub) path(parts ...string) string {
	return filepath.Join(m.cache, "models--org--model", filepath.Join(parts...))
}

func (m *mockHub) blobs(t *testing.T) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(m.path()), "blobs/*")
	require.NoError(t, err)
	return names
}

func requireContent(t *testing.T, files runtimes.Files, name string, want []byte) {
	t.Helper()
	path, err := files.Fetch(t.Context(), name)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, content), "the content of %s", name)
}

func assertMentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		assert.ErrorContains(t, err, part)
	}
}

func stat(t *testing.T, files runtimes.Files, name string) runtimes.FileInfo {
	t.Helper()
	info, err := files.Stat(t.Context(), name)
	require.NoError(t, err)
	return info
}

func list(t *testing.T, files runtimes.Files) []string {
	t.Helper()
	names, err := files.List(t.Context())
	require.NoError(t, err)
	return names
}
