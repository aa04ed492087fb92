package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

var echoEndpoint = []string{"handler.py", `import os, signal, subprocess, sys, time
from helpers.weights import read

class EndpointHandler:
    def __init__(self, path=""):
        print("built once")
        self.weights = read(path)

    def __call__(self, data):
        match = data.get("inputs")
        if match == "raise":
            raise ValueError("bad input")
        if match == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        while match == "loop":
            time.sleep(0.01)
        if match == "hang":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            print("hanging", os.getpid(), child.pid)
            sum(range(10**15))
        if match == "secrets":
            return [name for name, value in os.environ.items() if "sesame" in value]
        return {"weights": self.weights, "body": data}
`,
	"helpers/weights.py", "import pathlib\ndef read(path): return pathlib.Path(path, 'model/weights.bin').read_text()",
	"model/weights.bin", "w",
	// A folder of the class's own is no second model.
	"model/config.json", "{}",
}

func TestAnEndpointHandlerOwnsTheCall(t *testing.T) {
	servertest.Need(t, "python3")
	server := servertest.Start(t, "m="+addModel(t, t.TempDir(), "", echoEndpoint...), "--trust-python")
	const body = `{"z":[1.0,1,0.4,true,"é"],"a":{"big":123456789012345678901234567890}}`
	answers := func() {
		t.Helper()
		assert.Equal(t, `{"weights":"w","body":`+body+"}\n", postTo(t, server, "/", body).Body)
	}
	answers()

	for _, client := range []v2.Service{server.REST, server.GRPC} {
		request := textRequest("m", v2.Parameters{"top_p": 0.4}, "one")
		request.Inputs = append(request.Inputs, v2.NewTensor("grid", []int64{2, 2}, []int32{1, 2, 3, 4}), v2.NewBytesTensor("texts", []int64{2}, []string{"a", "b"}))
		reply, err := client.Infer(t.Context(), request)
		require.NoError(t, err)
		assert.JSONEq(t, `{"weights": "w", "body": {"inputs": "one", "grid": [[1, 2], [3, 4]], "texts": ["a", "b"], "parameters": {"top_p": 0.4}}}`,
			outputStrings(t, reply, "output")[0])
	}
	assert.Contains(t, postTo(t, server, "/v2/models/m/generate", `{"text_input": "one"}`).Body, `\"inputs\":\"one\"`)
	const twoTexts = `"inputs": [{"name": "args", "datatype": "BYTES", "shape": [2], "data": ["a", "b"], "parameters": {"content_type": "raw", "seed": 1}}]`
	for _, kwargs := range []string{`"inference_kwargs": {"top_k": 5}`, `"parameters": {"inference_kwargs": "{\"top_k\": 5}"}`} {
		reply := postTo(t, server, "/v2/models/m/infer", "{"+twoTexts+", "+kwargs+"}").Body
		assert.Contains(t, strings.NewReplacer(`\`, "", " ", "").Replace(reply), `"inputs":["a","b"],"parameters":{"seed":1,"top_k":5}`)
	}
	assert.Contains(t, postTo(t, server, "/v2/models/m/infer", "{"+twoTexts+`, "inference_kwargs": {"seed": 2}}`).Body, `gives \"seed\" twice`)
	assert.Equal(t, 1, strings.Count(server.Log(), "built once"))

	for said, want := range map[string]struct {
		status  int
		message string
	}{
		"raise": {http.StatusBadRequest, "handler.py:12: in __call__: ValueError: bad input"},
		"die":   {http.StatusInternalServerError, "the Python worker died"},
	} {
		reply := postTo(t, server, "/", `{"inputs": "`+said+`"}`)
		assert.Equal(t, want.status, reply.Status)
		assert.Contains(t, reply.Body, want.message)
		answers()
	}
	assert.NoError(t, server.Stop())
}

func TestAnEndpointHandlerThatLoopsIsEnded(t *testing.T) {
	servertest.Need(t, "python3")
	server := servertest.Start(t, addModel(t, t.TempDir(), "", echoEndpoint...), "--trust-python", "--endpoint-timeout=500ms")
	awaitReply(t, server, "loop", http.StatusGatewayTimeout, "in __call__: the handler ran for more than 500ms (--endpoint-timeout)")
	awaitReply(t, server, "hello", http.StatusOK, `"weights":"w"`)
}

func TestWorkersGetNoKeyAndDieWithAKilledServer(t *testing.T) {
	servertest.Need(t, "python3")
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("this machine has no /proc to watch processes through")
	}
	command := servertest.Command(t, addModel(t, t.TempDir(), "", echoEndpoint...), "--trust-python")
	command.Env = append(os.Environ(), "ORTSERVE_API_KEY=open-sesame", "OTHER=sesame")
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	assert.JSONEq(t, `["OTHER"]`, servertest.Send(t, http.MethodPost, server.URL, `{"inputs": "secrets"}`, "Authorization", "Bearer open-sesame").Body)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(`{"inputs": "hang"}`))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer open-sesame")
	go func() {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			reply.Body.Close()
		}
	}()
	var pids [2]int
	server.WaitFor(t, "a worker that holds the interpreter's lock", func() bool {
		_, printed, _ := strings.Cut(server.Log(), "hanging ")
		_, err := fmt.Sscanf(printed, `%d %d"`, &pids[0], &pids[1])
		return err == nil
	})
	require.NoError(t, server.Process.Kill())
	for _, pid := range pids {
		assert.Eventually(t, func() bool {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return err != nil || strings.Contains(string(stat), ") Z ")
		}, time.Minute, 10*time.Millisecond)
	}
}

func TestPythonRunsOnlyWhenTrusted(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "ran")
	for _, code := range []string{"class EndpointHandler: pass", "def preprocess(request): pass"} {
		dir := addModel(t, t.TempDir(), tinyModels+"llama", "handler.py", fmt.Sprintf("open(%q, 'w')\n%s", marker, code))
		for _, command := range []*exec.Cmd{servertest.Command(t, dir), exec.Command(servertest.Binary(t), "pull", dir)} {
			printed, err := command.CombinedOutput()
			assert.Error(t, err)
			assert.Contains(t, string(printed), "pass --trust-python if you trust it, or --handler none")
		}
		byFlag := servertest.Start(t, dir, "--handler", "none")
		bySetting := servertest.Start(t, addModel(t, dir, "", "model-settings.json", `{"parameters": {"extra": {"handler": "none"}}}`))
		for _, server := range []*servertest.Server{byFlag, bySetting} {
			assert.Contains(t, postTo(t, server, "/", `{"inputs": "a", "parameters": {"max_new_tokens": 1}}`).Body, "generated_text")
			assert.NotContains(t, server.Log(), "no effect")
		}
	}
	assert.NoFileExists(t, marker)
}

// hubWith serves one repository, org/custom, of files given as names and contents.
func hubWith(t *testing.T, files []string) *httptest.Server {
	commit, mux := strings.Repeat("a", 40), http.NewServeMux()
	var siblings []map[string]string
	for i := 0; i < len(files); i += 2 {
		siblings = append(siblings, map[string]string{"rfilename": files[i]})
		mux.HandleFunc("/org/custom/resolve/"+commit+"/"+files[i], func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Repo-Commit", commit)
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(files[i+1]))))
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(files[i+1]))
		})
	}
	mux.HandleFunc("/api/models/org/custom/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings})
	})
	hub := httptest.NewServer(mux)
	t.Cleanup(hub.Close)
	return hub
}

func TestAHubRepositoryWithAHandlerIsPulledWhole(t *testing.T) {
	servertest.Need(t, "python3")
	hub := hubWith(t, echoEndpoint)
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("HF_TOKEN", "none")
	// A handler beside the settings replaces the repository's, and is given its files.
	overlay := addModel(t, t.TempDir(), "", "model-settings.json", `{"name": "mine", "parameters": {"extra": {"pretrained_model": "org/custom"}}}`,
		"handler.py", "import os\nclass EndpointHandler:\n    def __init__(self, path): self.path = path\n    def __call__(self, data): return sorted(os.listdir(self.path + '/model'))")
	output := t.TempDir()
	printed, err := exec.Command(servertest.Binary(t), "pull", "org/custom", overlay, "--trust-python", "--output", output).CombinedOutput()
	require.NoError(t, err, string(printed))
	hub.Close()

	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, sources := range [][]string{{"org/custom", overlay}, {output}} {
		server := servertest.Start(t, append(sources, "--trust-python")...)
		assert.JSONEq(t, `{"weights": "w", "body": {}}`, postTo(t, server, "/models/custom", "{}").Body)
		assert.JSONEq(t, `["config.json", "weights.bin"]`, postTo(t, server, "/models/mine", "{}").Body)
	}
}
