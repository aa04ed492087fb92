package cached

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/gofrs/flock"
)

// lockOn creates nothing, so it works on a folder, and in a cache that is read-only.
func lockOn(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDONLY)) }

// Holder keeps files and folders from being claimed for as long as it lives. Its zero value is ready.
type Holder struct {
	mu    sync.Mutex
	locks map[string]*flock.Flock
}

// Hold reports whether the path exists. On a disk that has no locks nothing is
// held, and nothing can be claimed either.
func (h *Holder) Hold(path string) (exists bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.locks == nil {
		h.locks = map[string]*flock.Flock{}
	}
	for {
		current, err := os.Stat(path)
		if err != nil {
			return false
		}
		// What was locked may have been removed since, or by a claim just before.
		if lock := h.locks[path]; lock != nil {
			if held, _ := lock.Stat(); os.SameFile(held, current) {
				return true
			}
			_ = lock.Close()
			delete(h.locks, path)
		}
		lock := lockOn(path)
		if err := lock.RLock(); err != nil {
			return !errors.Is(err, fs.ErrNotExist)
		}
		h.locks[path] = lock
	}
}

// Claim runs remove while nobody can hold any of the paths, or gives [ErrInUse].
// Those that do not exist are passed over.
func Claim(paths []string, remove func() error) error {
	for _, path := range paths {
		lock := lockOn(path)
		defer lock.Close()
		switch free, err := lock.TryLock(); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !free:
			return ErrInUse
		}
	}
	return remove()
}

// IsHeld reports whether a process has locked any of the paths.
func IsHeld(paths ...string) bool {
	return errors.Is(Claim(paths, func() error { return nil }), ErrInUse)
}
