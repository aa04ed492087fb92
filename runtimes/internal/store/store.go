// Package store is a cache of folders on disk, by key. An entry appears whole
// or not at all, and several processes can share the cache.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	// manifestName is written last. It lists the entry's files and sizes.
	manifestName  = ".ortserve-manifest.json"
	partialSuffix = ".partial"
	// Building holds the one lock alone. Readers share the other, which
	// eviction needs alone.
	buildLockSuffix = ".build.lock"
	useLockSuffix   = ".use.lock"
	lockRetry       = 50 * time.Millisecond
)

// Store is the cache under one folder.
type Store struct {
	dir      string
	maxBytes int64
}

// New makes a store under cacheDir. Past maxBytes, unless that is 0, the
// entries used longest ago are evicted. Nothing is written until one is built.
func New(cacheDir string, maxBytes int64) *Store {
	return &Store{dir: filepath.Join(cacheDir, "graphs"), maxBytes: maxBytes}
}

// Key digests all that an entry's content depends on.
func Key(parts ...string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(digest[:16])
}

// Entry is a finished folder, safe from eviction until it is released.
type Entry struct {
	Dir string
	use *flock.Flock
}

// Files gives the size of each file, by its name in the folder.
func (e *Entry) Files() (map[string]int64, error) { return readManifest(e.Dir) }

// Release lets the entry be evicted. Files that are open or mapped stay valid
// even then, because eviction only unlinks them.
func (e *Entry) Release() { _ = e.use.Close() }

// Get returns the entry for key. If it is missing or damaged, build fills an
// empty folder, with about expectedBytes.
func (s *Store) Get(ctx context.Context, key string, expectedBytes int64, build func(dir string) error) (*Entry, error) {
	dir := filepath.Join(s.dir, key)
	entry := &Entry{Dir: dir, use: flock.New(dir+useLockSuffix, flock.SetPermissions(0o666))}
	err := os.MkdirAll(s.dir, 0o777)
	if err == nil {
		_, err = entry.use.TryRLockContext(ctx, lockRetry)
	}
	// A cache that cannot be locked is read-only, and still good to read.
	if isWhole(dir) {
		now := time.Now()
		_ = os.Chtimes(filepath.Join(dir, manifestName), now, now)
		return entry, nil
	}
	if err == nil {
		err = s.build(ctx, dir, expectedBytes, build)
	}
	if err != nil {
		entry.Release()
		return nil, s.explain(err)
	}
	return entry, nil
}

func (s *Store) build(ctx context.Context, dir string, expectedBytes int64, build func(dir string) error) error {
	building := flock.New(dir+buildLockSuffix, flock.SetPermissions(0o666))
	if _, err := building.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer building.Close()
	if isWhole(dir) {
		return nil
	}
	partial := dir + partialSuffix
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(partial)); err != nil {
		return err
	}
	s.evict(expectedBytes)
	if err := s.checkSpace(expectedBytes); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o777); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := build(partial); err != nil {
		return err
	}
	if err := seal(partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func (s *Store) checkSpace(bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err != nil {
		return nil //nolint:nilerr // A file system that does not say is simply tried.
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(bytes) {
		return fmt.Errorf("%s are needed and %s are free: %w", humanize.IBytes(uint64(bytes)), humanize.IBytes(free), unix.ENOSPC)
	}
	return nil
}

func (s *Store) explain(err error) error {
	path, isPathError := errors.AsType[*fs.PathError](err)
	inStore := isPathError && (strings.HasPrefix(path.Path, s.dir) || strings.HasPrefix(s.dir, path.Path))
	switch {
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("the disk that holds %s is full (%w); free some space or set --cache-dir", s.dir, err)
	case inStore:
		return fmt.Errorf("cannot write to the cache (%w); set --cache-dir to a writable folder, or fill it beforehand with `ortserve pull`", err)
	default:
		return err
	}
}
