package e2e

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestAsAContainersFirstProcessItReapsOrphans(t *testing.T) {
	servertest.Need(t, "python3")
	if os.Geteuid() != 0 {
		t.Skip("this machine gives no root, which a namespace of processes needs")
	}
	// A signal of 0 still reaches a zombie.
	dir := addModel(t, t.TempDir(), "", "handler.py", `import os, subprocess, time
class EndpointHandler:
    def __init__(self, path): pass
    def __call__(self, data):
        orphan = int(subprocess.check_output(["sh", "-c", "sleep 0.1 >/dev/null & echo $!"]))
        for _ in range(3000):
            try:
                os.kill(orphan, 0)
            except ProcessLookupError:
                return "reaped"
            time.sleep(0.01)
        return "a zombie"
`)
	command := servertest.Command(t, "--trust-python", dir)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	reply := postTo(t, server, "/", `{"inputs": "a"}`)
	assert.Equal(t, http.StatusOK, reply.Status)
	assert.JSONEq(t, `"reaped"`, reply.Body)
	assert.NoError(t, server.Stop())
}
