package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/ortserve/ortserve/models/internal/sniff"
)

const lockPoll = 100 * time.Millisecond

// download puts a file's blob in the cache and links the snapshot to it. It
// shares its lock and its unfinished file with huggingface_hub.
func (s *snapshot) download(ctx context.Context, name string, m metadata) error {
	s.cache.sweep()
	unfinished := s.cache.blob(m.ETag) + incompleteSuffix
	switch lock, err := s.lock(ctx, name, m); {
	case cannotLock(err):
		// Nothing keeps another process out, so the unfinished file cannot be shared.
		unfinished = s.cache.blob(m.ETag) + "." + rand.Text() + incompleteSuffix
		defer os.Remove(unfinished)
	case err != nil:
		return err
	default:
		defer lock.Close()
	}
	// Another process, commit or name may have brought the same content.
	if checkFile(s.cache.file(s.commit, name), name, m) == nil {
		return nil
	}
	isNew := checkFile(s.cache.blob(m.ETag), name, m) != nil
	if isNew {
		if err := s.downloadBlob(ctx, name, m, unfinished); err != nil {
			return err
		}
		s.note(s.cache.writeJSON(s.cache.downloadRecord(m.ETag), download{s.commit, name}))
	}
	if err := s.cache.link(s.commit, name, m.ETag, isNew); err != nil {
		return fmt.Errorf("%s: %w", name, unwritable(err))
	}
	return nil
}

func (s *snapshot) lock(ctx context.Context, name string, m metadata) (*flock.Flock, error) {
	path := s.cache.lock(m.ETag)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("%s: %w", name, unwritable(err))
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	for first := true; ; first = false {
		locked, err := s.client.tryLock(lock)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, unwritable(err))
		}
		if locked {
			// Some versions of Python's filelock delete the file as they
			// release it, and a lock on a deleted file keeps nobody out.
			held, _ := lock.Stat()
			if current, err := os.Stat(path); err == nil && os.SameFile(held, current) {
				return lock, nil
			}
			lock.Close()
		} else if first {
			s.client.logger.Info("waiting for another download of the same file", "source", s.source, "file", name, "lock", path)
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *snapshot) downloadBlob(ctx context.Context, name string, m metadata, unfinished string) error {
	blob := s.cache.blob(m.ETag)
	part, err := openPartial(unfinished, m)
	if err != nil {
		return fmt.Errorf("%s: %w", name, unwritable(err))
	}
	defer part.close()
	if free, err := s.client.freeSpace(filepath.Dir(blob)); err == nil && free < m.Size-part.size {
		return fmt.Errorf("%s needs %s of disk space, but %s has %s free (%w): make room, or set HF_HUB_CACHE to a larger disk",
			name, humanize.IBytes(uint64(m.Size-part.size)), s.cache.root, humanize.IBytes(uint64(free)), syscall.ENOSPC)
	}
	if part.hashes == nil {
		s.client.logger.Warn("the endpoint gives no checksum, so only the size is checked", "source", s.source, "file", name)
	}

	meter := s.client.progress.start(s.source, name, part.size, m.Size)
	defer meter.stop()
	t := transfer{remote: s.client.remote, id: s.id, name: name, path: filePath(s.id, s.commit, name), part: part, meter: meter}
	inherited := part.size > 0
	err = t.run(ctx)
	if inherited && errors.Is(err, errChecksum) {
		s.client.logger.Warn("an earlier, unfinished download was damaged; starting again", "source", s.source, "file", name)
		err = t.run(ctx)
	}
	if err != nil {
		return err
	}
	// The transfer has not seen the start of a file that it resumed.
	if err := sniff.Check(part.file.Name(), name); err != nil {
		return errors.Join(err, part.reset())
	}
	if err := part.finish(blob); err != nil {
		// After a failed sync, the disk may not hold what was checked.
		return errors.Join(fmt.Errorf("%s: %w", name, unwritable(err)), part.reset())
	}
	return nil
}
