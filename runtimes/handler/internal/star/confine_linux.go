package star

import (
	"fmt"
	"os"
	"syscall"
)

// confine has the kernel refuse this process more than so many bytes on top of
// the address space that it has.
func confine(bytes int64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Cur, pages*uint64(os.Getpagesize())+uint64(bytes))
	return syscall.Setrlimit(syscall.RLIMIT_AS, &limit)
}
