package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// evict removes what killed builds left, and then the entries used longest ago
// until incomingBytes more fit under the cap. It is best effort: entries in
// use stay, even past the cap.
func (s *Store) evict(incomingBytes int64) {
	type candidate struct {
		dir   string
		bytes int64
		used  time.Time
	}
	var candidates []candidate
	total := incomingBytes
	children, _ := os.ReadDir(s.dir)
	for _, child := range children {
		dir := filepath.Join(s.dir, child.Name())
		if entry, isPartial := strings.CutSuffix(dir, partialSuffix); isPartial {
			removeIfFree(dir, entry+buildLockSuffix)
			continue
		}
		info, err := os.Stat(filepath.Join(dir, manifestName))
		if err != nil {
			continue
		}
		found := candidate{dir: dir, used: info.ModTime()}
		sizes, _ := readManifest(dir)
		for _, size := range sizes {
			found.bytes += size
		}
		candidates, total = append(candidates, found), total+found.bytes
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return a.used.Compare(b.used) })
	for _, c := range candidates {
		if s.maxBytes > 0 && total > s.maxBytes && removeIfFree(c.dir, c.dir+useLockSuffix) {
			total -= c.bytes
		}
	}
}

// removeIfFree leaves the lock file, which another process may be waiting on.
func removeIfFree(dir, lockPath string) bool {
	lock := flock.New(lockPath, flock.SetPermissions(0o666))
	defer lock.Close()
	if free, _ := lock.TryLock(); !free {
		return false
	}
	return os.RemoveAll(dir) == nil
}
