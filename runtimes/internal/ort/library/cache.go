package library

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = 100 * time.Millisecond

func (s Source) folder(name string) string {
	folder := filepath.Join(s.CacheDir, "onnxruntime", Version+"-"+name)
	// ONNX Runtime looks for its providers by the path that it was loaded from.
	if absolute, err := filepath.Abs(folder); err == nil {
		return absolute
	}
	return folder
}

// cached returns the main library of a release, if all its files are in the cache
// and match their checksums. It writes nothing.
func (s Source) cached(name string) (path string, ok bool) {
	folder, release := s.folder(name), releases[name]
	for _, files := range [][]pinnedFile{release.wheelFiles, release.npmFiles} {
		if len(files) > 0 && intact(folder, files) {
			return filepath.Join(folder, files[0].name), true
		}
	}
	return "", false
}

// Fetch returns a build from the cache, after downloading it if need be. Processes
// may call it at the same time: one downloads and the others wait.
func (s Source) Fetch(ctx context.Context, build Build) (string, error) {
	return s.fetch(ctx, releaseName(build))
}

func (s Source) fetch(ctx context.Context, name string) (string, error) {
	release, ok := releases[name]
	if !ok {
		return "", fmt.Errorf("ONNX Runtime %s is not published for %s: install version %s or newer and name its library with --ort-lib",
			Version, name, OldestVersion)
	}
	if path, ok := s.cached(name); ok {
		return path, nil
	}
	folder := s.folder(name)
	lock, err := s.lock(ctx, folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if path, ok := s.cached(name); ok {
		return path, nil
	}
	if _, err := os.Stat(folder); err == nil {
		s.Logger.Warn("the cached ONNX Runtime fails its checksum and will be replaced", "folder", folder)
	}

	// The lock makes a fixed name safe, so what a killed process left is removed.
	staging := folder + ".partial"
	if err := os.RemoveAll(staging); err != nil {
		return "", unwritable(err)
	}
	defer os.RemoveAll(staging)
	library, err := download(ctx, s.Logger, release, staging)
	if err != nil {
		return "", err
	}
	if err := os.RemoveAll(folder); err != nil {
		return "", unwritable(err)
	}
	if err := os.Rename(filepath.Dir(library), folder); err != nil {
		return "", unwritable(err)
	}
	return filepath.Join(folder, filepath.Base(library)), nil
}

func (s Source) lock(ctx context.Context, folder string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(folder), 0o777); err != nil {
		return nil, unwritable(err)
	}
	lock := flock.New(folder+".lock", flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, unwritable(err)
	}
	if !locked {
		s.Logger.Info("waiting for another process to fetch ONNX Runtime", "lock", lock.Path())
		if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
			return nil, fmt.Errorf("waiting for %s: %w", lock.Path(), err)
		}
	}
	return lock, nil
}

var errUnwritable = errors.New("cannot keep ONNX Runtime in the cache")

func unwritable(err error) error {
	return fmt.Errorf("%w: %w; give --cache-dir a writable folder with room, or name an installed library with --ort-lib", errUnwritable, err)
}

func intact(folder string, files []pinnedFile) bool {
	for _, pinned := range files {
		file, err := os.Open(filepath.Join(folder, pinned.name))
		if err != nil {
			return false
		}
		err = pinned.copy(io.Discard, file)
		file.Close()
		if err != nil {
			return false
		}
	}
	return true
}

// copy fails unless src holds exactly the pinned content.
func (f pinnedFile) copy(dst io.Writer, src io.Reader) error {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(dst, hash), io.LimitReader(src, f.size+1)); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.sha256 {
		return fmt.Errorf("%s has SHA-256 %s, not the pinned %s", f.member, sum, f.sha256)
	}
	return nil
}
