//go:build !linux

package star

// confine does nothing where the kernel enforces no such limit.
func confine(int64) error { return nil }
