//go:build !linux

package servertest

import "testing"

// CapMemory skips the test.
func (*Server) CapMemory(t testing.TB, _ int64) {
	t.Skip("only Linux can cap a running process's memory")
}
