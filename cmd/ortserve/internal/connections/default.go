package connections

import "syscall"

const (
	// mostByDefault bounds the memory of idle connections, at some 100 KiB each.
	mostByDefault = 10_000
	// ownFiles is what a server holds before it has a model.
	ownFiles = 32
)

// DefaultLimit leaves a quarter of the process's files to its models and workers.
func DefaultLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return mostByDefault
	}
	return max(2, int(min(files.Cur/4*3, mostByDefault+ownFiles))-ownFiles)
}
