// Package servertest runs the built ortserve binary for tests, as a user would.
package servertest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// patience covers a first download of a model and of the native library.
const patience = 10 * time.Minute

// binaryDir is made by Main.
var binaryDir string

// Main is the TestMain of a package that uses [Binary].
func Main(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "ortserve-test-"); err == nil {
		// Some tests run the binary as another user.
		err = os.Chmod(binaryDir, 0o755)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	// Go reuses a test's result until a file that the test itself looked at changes.
	for _, sources := range []string{"cmd", "codecs", "conformance", "models", "runtimes", "v2", "go.mod"} {
		if err := filepath.WalkDir("../../../../"+sources, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	binary := filepath.Join(binaryDir, "ortserve")
	printed, err := exec.Command("go", "build", "-o", binary, "github.com/ortserve/ortserve/cmd/ortserve").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, printed)
	}
	return binary, nil
})

// Binary builds ortserve once, outside the checkout, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	require.NoError(t, err)
	return binary
}

// Need skips a test for want of a program, which CI takes for a failure.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
}

// Server is a running `ortserve serve`.
type Server struct {
	// URL and MetricsURL have a scheme; GRPCAddress has none.
	URL, GRPCAddress, MetricsURL string
	REST                         *rest.Client
	GRPC                         *rpc.Client
	Connection                   *grpc.ClientConn
	Process                      *os.Process

	log     output
	exited  chan struct{}
	exitErr error
}

// Command is `ortserve serve args...` on free loopback ports.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	ports := []string{"serve", "--http-port=0", "--grpc-port=0", "--metrics-port=0"}
	return exec.Command(Binary(t), append(ports, args...)...)
}

// Start runs [Command] until the test ends, and waits for it to be ready.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := Launch(t, Command(t, args...))
	s.WaitReady(t)
	return s
}

var listening = regexp.MustCompile(`msg=listening http=(\S+) grpc=(\S+) metrics=(\S+)`)

// Spawn runs a command until the test ends. It fills in only Process.
func Spawn(t testing.TB, command *exec.Cmd) *Server {
	t.Helper()
	s := &Server{exited: make(chan struct{})}
	command.Stdout, command.Stderr = &s.log, &s.log
	require.NoError(t, command.Start())
	s.Process = command.Process
	go func() {
		s.exitErr = command.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		_ = s.Process.Kill()
		<-s.exited
		if t.Failed() {
			t.Logf("the server's log:\n%s", s.Log())
		}
	})
	return s
}

// Launch runs a serve command until the test ends, and waits only for its ports.
func Launch(t testing.TB, command *exec.Cmd) *Server {
	t.Helper()
	s := Spawn(t, command)
	s.WaitFor(t, "its ports", func() bool { return listening.MatchString(s.Log()) })
	addresses := listening.FindStringSubmatch(s.Log())
	s.URL, s.GRPCAddress, s.MetricsURL = "http://"+addresses[1], addresses[2], "http://"+addresses[3]
	connection, err := grpc.NewClient(s.GRPCAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { connection.Close() })
	s.REST, s.GRPC, s.Connection = rest.NewClient(s.URL), rpc.NewClient(connection), connection
	return s
}

// WaitReady waits for the start-up models, and fails if one does not load.
func (s *Server) WaitReady(t testing.TB) {
	t.Helper()
	s.WaitFor(t, "readiness", func() bool {
		require.NotContains(t, s.Log(), "level=ERROR")
		ready, _ := s.REST.ServerReady(t.Context())
		return ready
	})
}

// WaitFor polls a condition for as long as the server lives.
func (s *Server) WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for !done() {
		select {
		case <-s.exited:
			require.FailNow(t, "the server exited", "waiting for %s: %v", what, s.exitErr)
		case <-deadline:
			require.FailNow(t, "the server is stuck", "waiting for %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Stop sends SIGTERM, and returns nil if the server then exits with status 0.
func (s *Server) Stop() error {
	_ = s.Process.Signal(syscall.SIGTERM)
	return s.Wait()
}

// Wait returns nil once the server has exited with status 0.
func (s *Server) Wait() error {
	<-s.exited
	return s.exitErr
}

// ResidentBytes skips the test where there is no /proc.
func (s *Server) ResidentBytes(t testing.TB) int64 {
	t.Helper()
	return s.statusBytes(t, "VmRSS")
}

// PeakResidentBytes is the most that [Server.ResidentBytes] has been.
func (s *Server) PeakResidentBytes(t testing.TB) int64 {
	t.Helper()
	return s.statusBytes(t, "VmHWM")
}

func (s *Server) statusBytes(t testing.TB, field string) int64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	if err != nil {
		t.Skip("this machine has no /proc to read resident memory from:", err)
	}
	kibibytes, err := strconv.ParseInt(string(regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	return kibibytes << 10
}
