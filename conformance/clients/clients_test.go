//go:build integration

package clients

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	root = "../.."
	// startTimeout leaves time to fetch ONNX Runtime into an empty cache.
	startTimeout = 5 * time.Minute
)

func TestPythonClients(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "ortserve")
	run(t, nil, "go", "build", "-o", binary, "./cmd/ortserve")
	pytest := []string{"-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"}
	for _, client := range []struct {
		name                    string
		pythonArgs, serverFlags []string
	}{
		{"tritonclient", pytest, nil},
		{"kserve", pytest, nil},
		// MLServer's environment has no pytest, so its file runs itself.
		{"mlserver", []string{"-B"}, []string{"--grpc-stream-format", "mlserver"}},
	} {
		t.Run(client.name, func(t *testing.T) {
			python := run(t, nil, ".ci/python", client.name)
			addresses := serve(t, binary, client.serverFlags)
			file := "conformance/clients/test_" + client.name + ".py"
			t.Log(run(t, addresses, python, slices.Concat(client.pythonArgs, []string{file})...))
		})
	}
}

// run returns the output of a command run in the repository's root.
func run(t *testing.T, environment []string, name string, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = root, append(os.Environ(), environment...), &stdout, &stderr
	require.NoError(t, command.Run(), "%s\n%s%s", command, &stdout, &stderr)
	return strings.TrimSpace(stdout.String())
}

// serve starts the binary on the example models and two tiny text models, and
// returns the variables that tell a client where it listens.
func serve(t *testing.T, binary string, flags []string) []string {
	t.Helper()
	ports := freePorts(t, 3)
	ctx, stop := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, binary, append([]string{
		"serve", "examples/models",
		"gpt2=runtimes/huggingface/testdata/tiny/gpt2", "llama=runtimes/huggingface/testdata/tiny/llama",
		"--host", "127.0.0.1", "--http-port", ports[0], "--grpc-port", ports[1], "--metrics-port", ports[2], "--device", "cpu",
	}, flags...)...)
	var log bytes.Buffer
	command.Dir, command.Stdout, command.Stderr = root, &log, &log
	require.NoError(t, command.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = command.Wait()
	}()
	t.Cleanup(func() {
		stop()
		<-exited
		if t.Failed() {
			t.Logf("the server's log:\n%s", &log)
		}
	})

	httpAddress, grpcAddress := "127.0.0.1:"+ports[0], "127.0.0.1:"+ports[1]
	for deadline := time.After(startTimeout); !isReady(httpAddress); {
		select {
		case <-exited:
			t.Fatal("the server exited")
		case <-deadline:
			t.Fatal("the server did not become ready")
		case <-time.After(100 * time.Millisecond):
		}
	}
	return []string{"SERVER_HTTP=" + httpAddress, "SERVER_GRPC=" + grpcAddress, "no_proxy=127.0.0.1"}
}

func isReady(address string) bool {
	resp, err := http.Get("http://" + address + "/v2/health/ready")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func freePorts(t *testing.T, count int) (ports []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		// All stay open until the last is chosen, so that they differ.
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
