//go:build !linux

package servertest

import "testing"

// CapMemory skips the test.
func (*Server) CapMemory(t testing.TB, _ int64) {
	t.Skip("this machine is not Linux, which alone can cap a running process's memory")
}
