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
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	// manifestName is written last. It holds the entry's [Manifest].
	manifestName  = ".ortserve-manifest.json"
	partialSuffix = ".partial"
	// A builder holds the one lock alone. Builders and readers share the other,
	// which eviction needs alone.
	buildLockSuffix = ".build.lock"
	useLockSuffix   = ".use.lock"
	lockRetry       = 50 * time.Millisecond
)

// Store is the cache under one folder.
type Store struct {
	dir      string
	maxBytes int64
	// freeBytes is replaced in tests.
	freeBytes func(dir string) int64
}

// New makes a store under cacheDir. Past maxBytes or on a full disk, the entries
// used longest ago are evicted, unless maxBytes is 0. If it is negative, the
// bound follows the disk. Nothing is written until an entry is built.
func New(cacheDir string, maxBytes int64) *Store {
	return &Store{dir: filepath.Join(cacheDir, "graphs"), maxBytes: maxBytes, freeBytes: freeBytes}
}

// keyPattern tells what the store made from what else may be in its folder.
var keyPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Key digests all that an entry's content depends on.
func Key(parts ...string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(digest[:16])
}

// Entry is a finished folder, safe from eviction until it is released.
type Entry struct {
	Dir string
	// WasDamaged says that the entry was built again, because its files had changed.
	WasDamaged bool
	use        *flock.Flock
	store      *Store
}

// Manifest describes the entry's files.
func (e *Entry) Manifest() (Manifest, error) { return manifestOf(e.Dir) }

// Release lets the entry be evicted. Files that are open or mapped stay valid
// even then, because eviction only unlinks them.
func (e *Entry) Release() {
	noteUse(e.Dir)
	_ = e.use.Close()
	e.store.removeIfUnwanted(e.Dir)
}

func (e *Entry) hold(ctx context.Context) error {
	for {
		_, err := e.use.TryRLockContext(ctx, lockRetry)
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.ENOLCK) {
			return fmt.Errorf("cannot lock %s (%w); set --cache-dir to a folder on a local disk", e.use.Path(), err)
		}
		if err != nil || isCurrent(e.use) {
			return err
		}
		_ = e.use.Close()
	}
}

func newLock(path string) *flock.Flock { return flock.New(path, flock.SetPermissions(0o666)) }

// isCurrent is false if eviction deleted the file just before it was locked.
// Such a lock keeps nobody out.
func isCurrent(lock *flock.Flock) bool {
	held, _ := lock.Stat()
	current, err := os.Stat(lock.Path())
	return err == nil && os.SameFile(held, current)
}

func (s *Store) dirOf(key string) string {
	dir := filepath.Join(s.dir, key)
	if _, err := manifestOf(dir); errors.Is(err, fs.ErrPermission) { // It is private to another user.
		return filepath.Join(s.dir, Key(key, strconv.Itoa(os.Geteuid())))
	}
	return dir
}

// Bytes is the size of a key's entry, or 0 if there is none.
func (s *Store) Bytes(key string) int64 {
	manifest, _ := manifestOf(s.dirOf(key))
	return manifest.Bytes()
}

// Get returns the entry for a [Key]. If it is missing or damaged, build fills an
// empty folder, with about expectedBytes.
func (s *Store) Get(ctx context.Context, key string, expectedBytes int64, build func(dir string) (Origin, error)) (*Entry, error) {
	dir := s.dirOf(key)
	entry := &Entry{Dir: dir, use: newLock(dir + useLockSuffix), store: s}
	err := os.MkdirAll(s.dir, 0o777)
	if err == nil {
		err = entry.hold(ctx)
		s.sweep()
	}
	// A cache that cannot be locked is read-only, and still good to read.
	wasWhole := isWhole(dir)
	if isIntact(dir) {
		noteUse(dir)
		notePull(ctx, dir)
		_ = os.Remove(filepath.Join(dir, supersededName))
		return entry, nil
	}
	entry.WasDamaged = wasWhole
	if err == nil {
		err = s.build(ctx, dir, expectedBytes, build)
	}
	if err != nil {
		entry.Release()
		s.sweep()
		if err = s.explain(err); entry.WasDamaged {
			err = fmt.Errorf("%s is damaged, and was not built again: %w", dir, err)
		}
		return nil, err
	}
	notePull(ctx, dir)
	return entry, nil
}

func (s *Store) build(ctx context.Context, dir string, expectedBytes int64, build func(dir string) (Origin, error)) error {
	building := newLock(dir + buildLockSuffix)
	if _, err := building.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer building.Close()
	if isIntact(dir) {
		return nil
	}
	partial := dir + partialSuffix
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(partial)); err != nil {
		return err
	}
	s.evict(expectedBytes)
	if free := s.freeBytes(s.dir); free < expectedBytes {
		return fmt.Errorf("%s are needed and %s are free: %w", humanize.IBytes(uint64(expectedBytes)), humanize.IBytes(uint64(free)),
			&fs.PathError{Op: "write", Path: s.dir, Err: unix.ENOSPC})
	}
	if err := os.Mkdir(partial, ownerOnly); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	origin, err := build(partial)
	if err != nil {
		return err
	}
	if err := seal(partial); err != nil {
		return err
	}
	if err := origin.record(partial); err != nil {
		return err
	}
	if err := os.Rename(partial, dir); err != nil {
		return err
	}
	s.supersede(dir)
	s.sweep()
	return nil
}

// freeBytes has a file system that does not say simply tried.
func freeBytes(dir string) int64 {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize), math.MaxInt64))
}

// explain leaves alone the errors about other folders: a build may download too.
func (s *Store) explain(err error) error {
	path, isPathError := errors.AsType[*fs.PathError](err)
	switch {
	case !isPathError || !isWithin(s.dir, path.Path) && !isWithin(path.Path, s.dir):
		return err
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full (%w); free some space or set --cache-dir", s.dir, err)
	default:
		return fmt.Errorf("cannot write to the cache (%w); set --cache-dir to a writable folder, or fill it beforehand with `ortserve pull`", err)
	}
}

func isWithin(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
