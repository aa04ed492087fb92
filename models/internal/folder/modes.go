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
	derived, entrants := fs.ModePerm, Entrants(sources...)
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
		if mode := info.Mode().Perm() & (allowed&entrants | ownerReads); mode != info.Mode().Perm() {
			return os.Chmod(filepath.Join(dir, name), mode)
		}
		return nil
	})
}

// Entrants has all the bits of each class of users that may enter the sources'
// folders from their roots. A source may be nil.
func Entrants(sources ...*Snapshot) fs.FileMode {
	entrants := fs.ModePerm
	for _, s := range sources {
		if s == nil {
			continue
		}
		for dir := s.Dir; ; dir = filepath.Dir(dir) {
			entrants &= EntrantsOf(dir)
			if rel, ok := within(s.Root.Dir, dir); !ok || rel == "." {
				break
			}
		}
	}
	return entrants
}

// EntrantsOf is [Entrants] for one folder.
func EntrantsOf(dir string) fs.FileMode {
	info, err := os.Stat(dir)
	if err != nil {
		return classesWith(0)
	}
	return classesWith(info.Mode() & 0o011)
}

// classesWith has all the bits of the owner, and of each class that has any in mode.
func classesWith(mode fs.FileMode) fs.FileMode {
	classes := fs.FileMode(0o700)
	for _, class := range []fs.FileMode{0o070, 0o007} {
		if mode&class != 0 {
			classes |= class
		}
	}
	return classes
}

// closeLikeContent shuts dir to each class of users that may read no file in it.
func closeLikeContent(dir string) error {
	var readers fs.FileMode
	err := fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			readers |= info.Mode()
		}
		return err
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode().Perm()&^classesWith(readers) == 0 {
		return err
	}
	return os.Chmod(dir, info.Mode()&(classesWith(readers)|fs.ModeSetgid))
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
