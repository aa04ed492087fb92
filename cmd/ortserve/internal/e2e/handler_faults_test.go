package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAHandlersErrorsAreLoggedOnlyOnRequest(t *testing.T) {
	const hook = `def preprocess(request):
    how, prompt = request["inputs"][0].split(" ")
    if how.isdigit():
        reject(int(how), prompt)
    if how == "exit":
        raise_in_python(prompt)
    return {}[prompt]
`
	const inPython = `import sys, threading
def raise_in_python(prompt):
    thread = threading.Thread(target=lambda: int(prompt))
    thread.start()
    thread.join()
    sys.exit(prompt)
`
	for _, isAsked := range []bool{false, true} {
		inBothLanguages(t, func(dir, file, imports string) {
			rest := map[string]string{"handler.py": inPython, "handler.star": "raise_in_python = fail"}[file]
			addModel(t, filepath.Join(dir, "m"), tinyModels+"llama", file, imports+hook+rest)
		}, func(t *testing.T, server *servertest.Server, _ string) {
			ways := []string{"400", "401", "403", "404", "413", "429", "500", "501", "503", "504", "raise", "exit"}
			for _, how := range ways {
				said := how + " hush-" + how
				for path, body := range map[string]string{"/generate_stream": `{"inputs": %q}`, "/v1/completions": `{"model": "m", "prompt": %q}`} {
					assert.GreaterOrEqual(t, postTo(t, server, path, fmt.Sprintf(body, said)).Status, http.StatusBadRequest)
					if how == "exit" {
						break
					}
				}
				if how != "exit" {
					_, err := server.GRPC.Infer(t.Context(), textRequest("m", nil, said))
					assert.ErrorContains(t, err, "hush-"+how)
				}
			}
			require.NoError(t, server.Stop())
			for _, how := range ways {
				assert.Equal(t, isAsked, strings.Contains(server.Log(), "hush-"+how), how)
			}
		}, "--log-level=debug", "--hook-timeout=1h", fmt.Sprint("--log-input-errors=", isAsked))
	}
}

func TestAServerThatCanBeGivenNoModelIsNotReadyWithoutOne(t *testing.T) {
	dir := t.TempDir()
	server := servertest.Launch(t, servertest.Command(t, dir, "--disable-load-api", "--poll-interval=50ms"))
	server.WaitFor(t, "the end of start-up", func() bool {
		return postTo(t, server, "/v2/models/m/infer", `{"inputs": []}`).Status == http.StatusNotFound
	})
	assert.False(t, isReady(t, server))
	model := addModel(t, filepath.Join(dir, "m"), exampleModels+"echo-fp32")
	server.WaitFor(t, "readiness", func() bool { return isReady(t, server) })
	require.NoError(t, os.RemoveAll(model))
	server.WaitFor(t, "the end of readiness", func() bool { return !isReady(t, server) })
}

func isReady(t *testing.T, server *servertest.Server) bool {
	ready, err := server.GRPC.ServerReady(t.Context())
	require.NoError(t, err)
	return ready
}

func indexOf(t *testing.T, server *servertest.Server) map[string]v2.IndexEntry {
	entries, err := server.REST.RepositoryIndex(t.Context(), false)
	require.NoError(t, err)
	index := map[string]v2.IndexEntry{}
	for _, entry := range entries {
		index[entry.Name] = entry
	}
	return index
}

// crashingEndpoint is an EndpointHandler that dies on request.
func crashingEndpoint(init, value string) string {
	return "import os, time\nclass EndpointHandler:\n    def __init__(self, path):\n        " + init +
		"\n    def __call__(self, data):\n        return os._exit(3) if data['inputs'] == 'die' else " + value
}

func crashWorker(t *testing.T, server *servertest.Server) {
	t.Helper()
	require.Contains(t, postTo(t, server, "/", `{"inputs": "die"}`).Body, "the Python worker died")
}

func TestAWorkerThatDoesNotComeBackShows(t *testing.T) {
	servertest.Need(t, "python3")
	for trouble, cause := range map[string]string{
		"raise OSError('no licence')": "does not restart: handler.py:4: in __init__: OSError: no licence",
		"time.sleep(3600)":            "ended (exit status 3), and its replacement is still starting",
	} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			outside := addModel(t, t.TempDir(), "", "step", "")
			init := fmt.Sprintf("exec(open(%q).read())", filepath.Join(outside, "step"))
			server := servertest.Start(t, "m="+addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint(init, "'fine'")), "--trust-python")
			addModel(t, outside, "", "step", trouble)
			crashWorker(t, server)

			callAPI(t, server.URL, `{"inputs": "a"}`).Refused(t, http.StatusServiceUnavailable, cause)
			for _, path := range []string{"/v2/health/ready", "/v2/models/m/ready", "/health"} {
				assert.NotEqual(t, http.StatusOK, callAPI(t, server.URL+path, nil).Status, path)
			}
			for path, hasCause := range map[string]bool{"/v2/models/m/ready": true, "/models/m/health": true, "/v2/health/ready": false, "/health": false} {
				body := servertest.Send(t, http.MethodGet, server.URL+path, "").Body
				assert.Equal(t, hasCause, strings.Contains(body, cause), "only a route that needs the key has the cause: %s: %s", path, body)
			}
			assert.False(t, isReady(t, server))
			assert.Equal(t, v2.StateUnavailable, indexOf(t, server)["m"].State)
			assert.Contains(t, indexOf(t, server)["m"].Reason, cause)

			addModel(t, outside, "", "step", "")
			require.NoError(t, server.REST.LoadModel(t.Context(), "m", nil))
			assert.True(t, isReady(t, server))
			assert.JSONEq(t, `"fine"`, postTo(t, server, "/", `{"inputs": "a"}`).Body)
		})
	}
}

func TestOnlyALastingFaultTakesOtherModelsOutOfService(t *testing.T) {
	servertest.Need(t, "python3")
	outside := addModel(t, t.TempDir(), "", "step", "")
	step, end := filepath.Join(outside, "step"), filepath.Join(outside, "end")
	dir := addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint(fmt.Sprintf("exec(open(%q).read())", step), "'fine'"))
	server := servertest.Start(t, "m="+dir, exampleModels+"iris", "--trust-python")
	addModel(t, outside, "", "step", fmt.Sprintf("while not os.path.exists(%q): time.sleep(0.01)\nraise OSError()", end))
	crashWorker(t, server)
	server.WaitFor(t, "the fault", func() bool { return indexOf(t, server)["m"].State == v2.StateUnavailable })
	assert.True(t, isReady(t, server), "while the worker restarts")
	assert.Equal(t, http.StatusServiceUnavailable, servertest.Send(t, http.MethodGet, server.URL+"/models/m/health", "").Status)

	require.NoError(t, server.REST.UnloadModel(t.Context(), "iris", nil))
	assert.False(t, isReady(t, server), "with no model that can answer")
	require.NoError(t, server.REST.LoadModel(t.Context(), "iris", nil))

	addModel(t, outside, "", "end", "")
	server.WaitFor(t, "the failed restart", func() bool { return strings.Contains(indexOf(t, server)["m"].Reason, "does not restart") })
	assert.False(t, isReady(t, server))
}

func TestAWorkerThatKeepsEndingByItselfShows(t *testing.T) {
	servertest.Need(t, "python3")
	outside := addModel(t, t.TempDir(), "", "step", "")
	init := fmt.Sprintf("exec(open(%q).read())", filepath.Join(outside, "step"))
	server := servertest.Start(t, "m="+addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint(init, "'fine'")), "--trust-python")
	for range 4 {
		crashWorker(t, server)
	}
	assert.NotContains(t, server.Log(), "did not start", "a caller cannot cause it")

	awaitReply(t, server, "a", http.StatusOK)
	addModel(t, outside, "", "step", "import threading; threading.Timer(0.2, os._exit, [4]).start()")
	crashWorker(t, server)
	server.WaitFor(t, "the fault", func() bool {
		return strings.Contains(indexOf(t, server)["m"].Reason, "keeps ending before its first call (exit status 4)")
	})
	addModel(t, outside, "", "step", "")
	server.WaitFor(t, "an answer", func() bool { return postTo(t, server, "/", `{"inputs": "a"}`).Status == http.StatusOK })
}

func TestALoadThatIsCutOffIsToldWhy(t *testing.T) {
	servertest.Need(t, "python3")
	dir := addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint("print('stuck'); time.sleep(3600)", "0"))
	server := servertest.Start(t, "m="+dir, "--trust-python", "--skip-startup-load", "--drain-timeout=50ms")
	loaded := make(chan error)
	go func() { loaded <- server.REST.LoadModel(t.Context(), "m", nil) }()
	server.WaitForLog(t, "text=stuck")
	assert.NoError(t, server.Stop())
	assert.ErrorContains(t, <-loaded, "the server is shutting down")
}

func TestAWorkerRestartsFromTheFilesThatWereLoaded(t *testing.T) {
	servertest.Need(t, "python3")
	const init = "import lib.util; self.value = [lib.util.WORD, open('prompt.txt').read(), open(path + '/weights.bin').read()]"
	dir := addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint(init, "self.value"), "lib/util.py", "WORD = 'old'", "prompt.txt", "old", "weights.bin", "old")
	copies := t.TempDir()
	command := servertest.Command(t, "m="+dir, "--trust-python")
	command.Env = append(os.Environ(), "TMPDIR="+copies)
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	copied := func(name string) []string {
		found, err := filepath.Glob(filepath.Join(copies, "ortserve-handler-*", name))
		require.NoError(t, err)
		return found
	}
	crashWorker(t, server)
	awaitReply(t, server, "a", http.StatusOK)
	assert.Empty(t, copied("handler.py"), "an unchanged folder is not copied")

	addModel(t, dir, "", "handler.py", "class EndpointHandler(", "lib/util.py", "WORD = 'new'", "prompt.txt", "new")
	require.ErrorContains(t, server.REST.LoadModel(t.Context(), "m", nil), "the earlier copy is still serving")
	crashWorker(t, server)
	awaitReply(t, server, "a", http.StatusOK)
	assert.JSONEq(t, `["old", "old", "old"]`, postTo(t, server, "/", `{"inputs": "a"}`).Body)
	require.Len(t, copied("weights.bin"), 1)
	_, err := os.Readlink(copied("weights.bin")[0])
	require.NoError(t, err, "weights are linked")

	addModel(t, dir, "", "weights.bin", "newer")
	crashWorker(t, server)
	callAPI(t, server.URL, `{"inputs": "a"}`).Refused(t, http.StatusServiceUnavailable, "weights.bin has changed since the model was loaded")

	addModel(t, dir, "", "handler.py", crashingEndpoint(init, "self.value"))
	require.NoError(t, server.REST.LoadModel(t.Context(), "m", nil))
	assert.JSONEq(t, `["new", "new", "newer"]`, postTo(t, server, "/", `{"inputs": "a"}`).Body)
	require.NoError(t, server.Stop())
	assert.Empty(t, copied("handler.py"))
}

func TestLoadsThatHangBlockNoOtherAndEndWithTheirFiles(t *testing.T) {
	servertest.Need(t, "python3")
	dir := t.TempDir()
	for _, name := range []string{"a", "b", "c", "d"} {
		addModel(t, filepath.Join(dir, name), "", "handler.py", crashingEndpoint("print('stuck'); time.sleep(3600)", "0"))
	}
	server := servertest.Launch(t, servertest.Command(t, dir, "--trust-python"))
	server.WaitFor(t, "four stuck loads", func() bool { return strings.Count(server.Log(), "text=stuck") == 4 })
	addModel(t, filepath.Join(dir, "other"), exampleModels+"echo-fp32")
	require.NoError(t, server.REST.LoadModel(t.Context(), "other", nil))

	for fixed, deleted := range map[string]string{"a": "b", "c": "d"} {
		addModel(t, filepath.Join(dir, fixed), "", "handler.py", crashingEndpoint("pass", "'fixed'"))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, deleted)))
	}
	server.WaitFor(t, "the end of the loads", func() bool {
		index := indexOf(t, server)
		return index["a"].State == v2.StateReady && index["c"].State == v2.StateReady &&
			index["b"].State != v2.StateLoading && index["d"].State != v2.StateLoading
	})
	assert.JSONEq(t, `"fixed"`, postTo(t, server, "/models/a", `{"inputs": "a"}`).Body)
}
