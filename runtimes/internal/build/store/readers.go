package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ortserve/ortserve/runtimes/realpath"
)

const (
	ownerOnly fs.FileMode = 0o700
	group     fs.FileMode = 0o070
	others    fs.FileMode = 0o007
	reads     fs.FileMode = 0o444
	searches  fs.FileMode = 0o111
)

// openToReadersOf lets dir's group, and others, into it if they can read all the
// sources. The umask still shows in the modes of the files.
func openToReadersOf(dir string, sources []string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o755)
	for _, source := range sources {
		path, err := realpath.Of(source)
		if err != nil {
			return err
		}
		if realpath.IsForeign(path) {
			// Only a process's own user may look through its root.
			mode &= ownerOnly
		}
		mode &= admitted(path, reads, groupOf(info))
		// A private folder above a file hides it too.
		for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
			mode &= admitted(parent, searches, groupOf(info))
		}
	}
	// Some file systems have no modes to change.
	_ = os.Chmod(dir, mode)
	return nil
}

// admitted has all the bits of each class that has a right to path, where the
// class of the group stands for the members of gid.
func admitted(path string, right fs.FileMode, gid uint32) fs.FileMode {
	info, err := os.Stat(path)
	if err != nil {
		return ownerOnly
	}
	switch granted := info.Mode() & right; {
	case granted&group != 0 && granted&others != 0:
		return ownerOnly | group | others
	case granted&group != 0 && groupOf(info) == gid:
		return ownerOnly | group
	default:
		return ownerOnly
	}
}

func groupOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Gid }
