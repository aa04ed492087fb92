package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// dirs lists the entries that have left any trace, whole or not.
func (s *Store) dirs() []string {
	var dirs []string
	children, _ := os.ReadDir(s.dir)
	for _, child := range children {
		if key, _, _ := strings.Cut(child.Name(), "."); keyPattern.MatchString(key) {
			dirs = append(dirs, filepath.Join(s.dir, key))
		}
	}
	return slices.Compact(dirs)
}

// sweep removes what is superseded, and what failed builds and killed processes left.
func (s *Store) sweep() {
	for _, dir := range s.dirs() {
		s.removeIfUnwanted(dir)
	}
}

func (s *Store) removeIfUnwanted(dir string) {
	unwanted := func() bool { return !isWhole(dir) || s.maxBytes != 0 && isSuperseded(dir) }
	if unwanted() {
		_ = removeIfFree(dir, unwanted) // A later sweep tries again.
	}
}

// maxDefaultBytes bounds the cache on a large disk.
const maxDefaultBytes = 100 << 30

// bound leaves other programs, by default, half of the room that the cache could have.
func (s *Store) bound(heldBytes, freeBytes int64) int64 {
	if s.maxBytes > 0 {
		return s.maxBytes
	}
	return min(maxDefaultBytes, heldBytes/2+freeBytes/2)
}

// evict removes the entries used longest ago until incomingBytes more fit under
// the cap and on the disk. It is best effort: entries in use stay.
func (s *Store) evict(incomingBytes int64) {
	if s.maxBytes == 0 {
		return
	}
	type candidate struct {
		dir   string
		bytes int64
		used  time.Time
	}
	var candidates []candidate
	var total int64
	for _, dir := range s.dirs() {
		used := lastUsed(dir)
		if used.IsZero() {
			continue
		}
		manifest, _ := manifestOf(dir)
		found := candidate{dir, manifest.Bytes(), used}
		candidates, total = append(candidates, found), total+found.bytes
	}
	free := s.freeBytes(s.dir)
	lacking := incomingBytes - free
	if lacking > total {
		// Emptying the cache would not help.
		return
	}
	excess := max(lacking, total+incomingBytes-s.bound(total, free))
	slices.SortFunc(candidates, func(a, b candidate) int { return a.used.Compare(b.used) })
	for _, c := range candidates {
		if excess > 0 && removeIfFree(c.dir, func() bool { return true }) == nil {
			excess -= c.bytes
		}
	}
}

// removeIfFree removes every trace of an entry that nobody builds or uses, if
// it is still unwanted once that is certain.
func removeIfFree(dir string, unwanted func() bool) error {
	use := newLock(dir + useLockSuffix)
	defer use.Close()
	if free, err := use.TryLock(); err != nil {
		return err
	} else if !free || !isCurrent(use) || !unwanted() {
		return cached.ErrInUse
	}
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(dir+partialSuffix), os.RemoveAll(dir+buildLockSuffix)); err != nil {
		return err
	}
	// Last, since whoever locks the next file of this name may build at once.
	return os.Remove(use.Path())
}
