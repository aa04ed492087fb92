package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const faultyHook = `def preprocess(request):
    fault = request.pop("fault", None)
    if fault == "huge":
        return [0] * 1000000000
    if fault == "stuck":
        x = ()
        for _ in range(60):
            x = (x, x)
        print("hashing")
        return {x: 1}
    return request
`

// childrenOf returns their folders in /proc.
func childrenOf(t *testing.T, parent *os.Process) (children []string) {
	all, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	for _, process := range all {
		if status, _ := os.ReadFile(process + "/status"); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent.Pid)) {
			children = append(children, process)
		}
	}
	return children
}

func TestAStarlarkFaultSparesTheServerAndEndsWithIt(t *testing.T) {
	dir := addModel(t, filepath.Join(t.TempDir(), "iris"), exampleModels+"iris", "handler.star", faultyHook)
	server := servertest.Start(t, dir, "--hook-timeout=1h")
	const path, flower = "/v2/models/iris/infer", `{"inputs": [{"name": "X", "datatype": "FP32", "shape": [1, 4], "data": [5.1, 3.5, 1.4, 0.2]}]}`

	huge := postTo(t, server, path, `{"fault": "huge"}`)
	assert.Equal(t, http.StatusInternalServerError, huge.Status)
	assert.Contains(t, huge.Body, "--max-starlark-memory")

	go func() {
		if reply, err := http.Post(server.URL+path, "application/json", strings.NewReader(`{"fault": "stuck"}`)); err == nil {
			reply.Body.Close()
		}
	}()
	server.WaitForLog(t, "text=hashing")
	assert.Equal(t, http.StatusOK, postTo(t, server, path, flower).Status)

	workers := childrenOf(t, server.Process)
	require.Len(t, workers, 2)
	require.NoError(t, server.Process.Kill())
	for _, worker := range workers {
		// A process that has ended has no command line, even before it is reaped.
		assert.Eventually(t, func() bool { line, _ := os.ReadFile(worker + "/cmdline"); return len(line) == 0 }, time.Minute, 10*time.Millisecond)
	}
}
