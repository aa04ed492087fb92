package folder

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Mode is the permissions of what name leads to, and whether that exists.
func (r Root) Mode(dir, name string) (fs.FileMode, bool) {
	_, info, err := r.Resolve(dir, name)
	if err != nil {
		return fs.ModePerm, false
	}
	return info.Mode().Perm(), true
}

// Narrow leaves nothing in dir more open than what it was made from. That is the
// file or subfolder of the same name among sources, or else, since a converted
// graph shows its weights, every file that was fetched. A source may be nil.
func Narrow(dir string, sources ...*Snapshot) error {
	derived := fs.ModePerm
	for _, s := range sources {
		if s != nil {
			derived &= s.narrowestFetched()
		}
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || entry.Type()&fs.ModeSymlink != 0 {
			return err
		}
		allowed, isCopy := fs.ModePerm, false
		for _, s := range sources {
			if s != nil {
				mode, exists := s.Root.Mode(s.Dir, name)
				allowed, isCopy = allowed&mode, isCopy || exists
			}
		}
		switch {
		case entry.IsDir():
			allowed |= 0o700
		case !isCopy:
			allowed = derived
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if mode := info.Mode().Perm() & (allowed | ownerReads); mode != info.Mode().Perm() {
			return os.Chmod(filepath.Join(dir, name), mode)
		}
		return nil
	})
}

// ownerReads is kept, since whoever made the copy could read the original.
const ownerReads = 0o400

func (s *Snapshot) narrowestFetched() fs.FileMode {
	s.mu.Lock()
	defer s.mu.Unlock()
	narrowest := fs.ModePerm
	for name := range s.fetched {
		mode, _ := s.Root.Mode(s.Dir, name)
		narrowest &= mode
	}
	return narrowest
}
