//go:build integration

package conformance_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/conformance"
)

func TestOrtservePassesEveryRule(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "ortserve")
	output, err := exec.Command("go", "build", "-o", binary, "../cmd/ortserve").CombinedOutput()
	require.NoError(t, err, "%s", output)

	check := func(t *testing.T, addresses []string, flags ...string) *conformance.Report {
		t.Helper()
		command := exec.Command(binary, append(append([]string{"conformance", "--format", "json", "--strict"}, addresses...), flags...)...)
		var stderr bytes.Buffer
		command.Stderr = &stderr
		output, err := command.Output()
		assert.NoError(t, err, "%s", &stderr)
		var report conformance.Report
		require.NoError(t, json.Unmarshal(output, &report))
		return &report
	}
	addresses := startOrtserve(t, binary)
	t.Run("none skipped", func(t *testing.T) {
		report := check(t, addresses, "--stress", "--reload", "echo-fp64")
		assertAllPass(t, report)
		assert.Len(t, report.Results, len(faults))
	})
	t.Run("MLServer's stream form", func(t *testing.T) {
		assertAllPass(t, check(t, startOrtserve(t, binary, "--grpc-stream-format", "mlserver"), "--rule", "stream"))
	})
	for _, model := range []string{"tiny", "tickets", "iris"} {
		t.Run("on "+model, func(t *testing.T) {
			assert.Empty(t, withStatus(check(t, addresses, "--model", model), conformance.Fail))
		})
	}
}

// startOrtserve returns the flags that point the suite at a ready server.
func startOrtserve(t *testing.T, binary string, args ...string) []string {
	t.Helper()
	ports := freePorts(t, 3)
	server := exec.Command(binary, append([]string{
		"serve", "../examples/models", "tiny=../runtimes/huggingface/testdata/tiny/llama",
		"--http-port", ports[0], "--grpc-port", ports[1], "--metrics-port", ports[2],
	}, args...)...)
	var log bytes.Buffer
	server.Env, server.Stdout, server.Stderr = append(os.Environ(), "ORT_DISABLE_TELEMETRY=1"), &log, &log
	require.NoError(t, server.Start())
	exited := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-exited
		if t.Failed() {
			t.Logf("the server's log ends:\n%s", log.Bytes()[max(0, log.Len()-4000):])
		}
	})

	url := "http://127.0.0.1:" + ports[0]
	// The first start may have to fetch ONNX Runtime.
	deadline := time.After(5 * time.Minute)
	for {
		if response, err := http.Get(url + "/v2/health/ready"); err == nil {
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return []string{"--http", url, "--grpc", "127.0.0.1:" + ports[1]}
			}
		}
		select {
		case <-exited:
			t.Fatal("the server exited")
		case <-deadline:
			t.Fatal("the server did not become ready")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func freePorts(t *testing.T, count int) []string {
	t.Helper()
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
