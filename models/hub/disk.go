package hub

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// abandonedAfter is how long an unfinished download waits to be resumed.
const abandonedAfter = 24 * time.Hour

// temporaryName is how renameio names an unfinished file, or an earlier release did.
var temporaryName = regexp.MustCompile(`^\.(.+\d|ortserve-.+)$`)

// sweep removes what killed processes left, such as the unfinished blob of a
// commit that nobody asks for any more. It is best effort.
func (c repoCache) sweep() {
	for _, name := range abandonedIn(c.folder) {
		if temporaryName.MatchString(name) {
			os.Remove(filepath.Join(c.folder, name))
		}
	}
	for _, name := range abandonedIn(c.blob("")) {
		if etag, _, _ := strings.Cut(name, "."); strings.HasSuffix(name, incompleteSuffix) {
			lock := flock.New(c.lock(etag), flock.SetPermissions(0o666))
			if free, err := lock.TryLock(); free || cannotLock(err) {
				os.Remove(c.blob(name))
			}
			lock.Close()
		}
	}
}

func abandonedIn(folder string) (names []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			names = append(names, entry.Name())
		}
	}
	return names
}

// cannotLock recognizes a file system that has no locks.
func cannotLock(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.ENOLCK)
}

func freeSpace(folder string) (int64, error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(folder, &stats); err != nil {
		return 0, err
	}
	if stats.Blocks == 0 {
		return 0, errors.New("the file system reports no size")
	}
	return int64(stats.Bavail * uint64(stats.Bsize)), nil
}

func unwritable(err error) error {
	return fmt.Errorf("cannot write to the Hugging Face cache: %w; set HF_HOME or HF_HUB_CACHE to a writable folder with room, "+
		"or HF_HUB_OFFLINE=1 to use what the cache holds", err)
}
