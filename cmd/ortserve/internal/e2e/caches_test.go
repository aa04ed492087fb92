package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// tinyHub serves each tiny checkpoint as tiny/NAME.
type tinyHub struct {
	*httptest.Server
	down atomic.Bool
	// While stall is set, a download of weights stops halfway until resume closes.
	stall  atomic.Bool
	resume chan struct{}

	mu sync.Mutex
	// ranges has the Range header of each download of weights.
	ranges []string
}

func newTinyHub(t *testing.T) *tinyHub {
	hub, mux := &tinyHub{resume: make(chan struct{})}, http.NewServeMux()
	mux.HandleFunc("/api/models/tiny/{model}/revision/main", func(w http.ResponseWriter, r *http.Request) {
		if hub.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var siblings []map[string]string
		files, _ := os.ReadDir(tinyModels + r.PathValue("model"))
		for _, file := range files {
			siblings = append(siblings, map[string]string{"rfilename": file.Name()})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": strings.Repeat("1", 40), "siblings": siblings})
	})
	mux.HandleFunc("/tiny/{model}/resolve/{commit}/{file}", hub.serveFile)
	hub.Server = httptest.NewServer(mux)
	t.Cleanup(hub.Close)
	return hub
}

func (h *tinyHub) serveFile(w http.ResponseWriter, r *http.Request) {
	content, err := os.ReadFile(filepath.Join(tinyModels, r.PathValue("model"), r.PathValue("file")))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".safetensors") {
		h.mu.Lock()
		h.ranges = append(h.ranges, r.Header.Get("Range"))
		h.mu.Unlock()
		if h.stall.Load() {
			_, _ = w.Write(content[:len(content)/2])
			_ = http.NewResponseController(w).Flush()
			select {
			case <-h.resume:
				_, _ = w.Write(content[len(content)/2:])
			case <-r.Context().Done():
			}
			return
		}
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func (h *tinyHub) downloads() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ranges
}

// emptyCaches are a folder with a Hub cache in hub/ and ours in own/.
type emptyCaches struct {
	t   *testing.T
	dir string
	hub *tinyHub
	env []string
}

func newEmptyCaches(t *testing.T) *emptyCaches {
	c := &emptyCaches{t: t, dir: t.TempDir(), hub: newTinyHub(t)}
	c.env = []string{
		"HF_ENDPOINT=" + c.hub.URL, "HF_HUB_CACHE=" + c.path("hub"), "HF_HUB_OFFLINE=0", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
		"ORTSERVE_CACHE_DIR=" + c.path("own"), "ORTSERVE_DEVICE=cpu",
	}
	if library := fetchedLibrary(t); library != "" {
		c.env = append(c.env, "ORTSERVE_ORT_LIB="+library)
	}
	return c
}

var fetchedLibraryPath = regexp.MustCompile(`/[^\s"]*/onnxruntime/[^/]+-cpu/libonnxruntime[\w.]+`)

// fetchedLibrary is the one in the user's cache, or "" if another is in use.
func fetchedLibrary(t *testing.T) string {
	printed, err := exec.Command(servertest.Binary(t), "pull", "--device=cpu", tinyModels+"llama").CombinedOutput()
	require.NoError(t, err, string(printed))
	return string(fetchedLibraryPath.Find(printed))
}

func (c *emptyCaches) path(name string) string { return filepath.Join(c.dir, name) }

func (c *emptyCaches) use(command *exec.Cmd) *exec.Cmd {
	command.Env = append(os.Environ(), c.env...)
	return command
}

func (c *emptyCaches) pull(args ...string) *servertest.Server {
	return servertest.Spawn(c.t, c.use(exec.Command(servertest.Binary(c.t), append([]string{"pull"}, args...)...)))
}

// pullOnFullDisk lets no file grow past 16 KiB, and returns the failure's message.
func (c *emptyCaches) pullOnFullDisk(args ...string) string {
	limited := append([]string{"-c", `ulimit -f 16 && exec "$0" pull "$@"`, servertest.Binary(c.t)}, args...)
	printed, err := c.use(exec.Command("bash", limited...)).CombinedOutput()
	require.EqualError(c.t, err, "exit status 1", string(printed))
	return string(printed)
}

func (c *emptyCaches) launch(args ...string) *servertest.Server {
	return servertest.Launch(c.t, c.use(servertest.Command(c.t, args...)))
}

// refusal is what serve prints as it exits.
func (c *emptyCaches) refusal(source string) string {
	server := servertest.Spawn(c.t, c.use(servertest.Command(c.t, source)))
	// One that serves after all would never exit.
	defer time.AfterFunc(time.Minute, func() { _ = server.Stop() }).Stop()
	require.Error(c.t, server.Wait())
	return server.Log()
}

// files lists the files that match a pattern, or lie under a folder that does,
// and are not empty.
func (c *emptyCaches) files(pattern string) (found []string) {
	matches, err := filepath.Glob(c.path(pattern))
	require.NoError(c.t, err)
	for _, match := range matches {
		_ = filepath.Walk(match, func(path string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() && info.Size() > 0 {
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}

func (c *emptyCaches) assertNoLeftovers() {
	c.t.Helper()
	require.NoError(c.t, filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
		assert.NotRegexp(c.t, `partial|incomplete|^\..+\d$`, entry.Name(), path)
		return err
	}))
}

// assertServesLlama also asserts that the load has left the caches clean.
func (c *emptyCaches) assertServesLlama(source string) {
	c.t.Helper()
	server := c.launch("llama=" + source)
	server.WaitReady(c.t)
	assertAnswersAsLlama(c.t, server)
	require.NoError(c.t, server.Stop())
	c.assertNoLeftovers()
}

// assertAnswersAsLlama compares with what transformers generates.
func assertAnswersAsLlama(t *testing.T, server *servertest.Server) {
	t.Helper()
	data, err := os.ReadFile(tinyModels + "llama/expected.json")
	require.NoError(t, err)
	var cases []struct {
		Prompt, Text string
		Tokens       []int
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	parameters := v2.Parameters{"max_new_tokens": len(cases[0].Tokens), "return_full_text": false}
	reply, err := server.REST.Infer(t.Context(), textRequest("llama", parameters, cases[0].Prompt))
	require.NoError(t, err)
	assert.Equal(t, []string{cases[0].Text}, outputStrings(t, reply, "generated_text"))
}
