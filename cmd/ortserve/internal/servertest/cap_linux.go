package servertest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// CapMemory has the kernel refuse the server more than so many further bytes,
// which ends it. Memory counts once it is mapped, whether or not it is resident.
func (s *Server) CapMemory(t testing.TB, more int64) {
	t.Helper()
	limit := uint64(s.statusBytes(t, "VmData") + more)
	require.NoError(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))
}
