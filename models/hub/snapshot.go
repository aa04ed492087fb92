package hub

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/ortserve/ortserve/models/internal/hubid"
	"github.com/ortserve/ortserve/models/internal/sniff"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// snapshot is a repository at one commit. It does not change once it is open.
type snapshot struct {
	client                       *Client
	cache                        repoCache
	source, id, revision, commit string
	// names are sorted. They are all the commit's files if listed, and
	// otherwise only those in the cache.
	names  []string
	listed bool
	// offline is why the Hub is not to be asked, or nil if it may be.
	offline error
}

func (s *snapshot) useCache(commit string, why error) (runtimes.Files, error) {
	s.commit, s.offline = commit, why
	if s.names, s.listed = s.cache.listing(commit); s.listed {
		return s, nil
	}
	if s.names, s.listed = s.cache.tree(commit); s.listed {
		return s, nil
	}
	names, err := s.cache.cachedNames(commit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.source, err)
	}
	s.names = names
	return s, nil
}

func (s *snapshot) String() string { return s.source }

// Commit answers [runtimes.CommitOf].
func (s *snapshot) Commit() string { return s.commit }

func (s *snapshot) List(context.Context) ([]string, error) { return slices.Clone(s.names), nil }

// CheckListed fails if the repository may have a file that List lacks, as when
// another client cached only what it needed.
func (s *snapshot) CheckListed(name string) error {
	if s.listed || slices.Contains(s.names, name) || s.cache.recordsAbsence(s.commit, name) {
		return nil
	}
	return fmt.Errorf("%s may have a file that would change its answers, and the cache does not say: %w", s.source, s.notCached(name))
}

func (s *snapshot) Stat(ctx context.Context, name string) (runtimes.FileInfo, error) {
	m, cached, err := s.describe(ctx, name)
	if err != nil {
		return runtimes.FileInfo{}, fmt.Errorf("%s: %w", s.source, err)
	}
	// A caller that has converted this content will not fetch it, yet the
	// commit should be complete for the next reader of the cache.
	if cached == nil && s.offline == nil && s.hasBlob(m) {
		s.note(s.cache.link(s.commit, name, m.ETag, false))
	}
	return runtimes.FileInfo{Size: m.Size, Identity: m.ETag}, nil
}

func (s *snapshot) Fetch(ctx context.Context, name string) (string, error) {
	if err := s.fetch(ctx, name); err != nil {
		return "", fmt.Errorf("%s: %w", s.source, err)
	}
	if s.offline == nil {
		// Only now, so that a revision never names a commit with no snapshot.
		s.note(s.cache.saveRef(s.revision, s.commit))
	}
	return s.cache.file(s.commit, name), nil
}

func (s *snapshot) fetch(ctx context.Context, name string) error {
	m, cached, err := s.describe(ctx, name)
	if err != nil {
		return err
	}
	if cached == nil {
		if s.offline != nil {
			return s.notCached(name)
		}
		return s.download(ctx, name, m)
	}
	path := s.cache.file(s.commit, name)
	damage := checkFile(path, name, m)
	if damage == nil {
		return nil
	}
	if s.offline != nil || cached.etag == "" {
		return fmt.Errorf("%w. To replace the cached copy, delete %s and run `ortserve pull %s` while online", damage, path, s.source)
	}
	s.client.logger.Warn("downloading a damaged file again", "source", s.source, "reason", damage.Error())
	return s.download(ctx, name, m)
}

// describe returns what a file should be, and the snapshot's copy if it has one.
func (s *snapshot) describe(ctx context.Context, name string) (metadata, *cachedFile, error) {
	if !hubid.IsConfined(name) {
		return metadata{}, nil, v2.Errorf(v2.Invalid, "the file name %q leads outside the repository", name)
	}
	if _, ok := slices.BinarySearch(s.names, name); !ok {
		if s.listed {
			return metadata{}, nil, v2.Errorf(v2.NotFound, "%s: %w in the repository at commit %.7s", name, fs.ErrNotExist, s.commit)
		}
		return metadata{}, nil, fmt.Errorf("%w: %w", fs.ErrNotExist, s.notCached(name))
	}
	cached, err := s.cache.find(s.commit, name)
	if err != nil {
		return metadata{}, nil, err
	}
	m, recorded := s.cache.metadata(s.commit, name)
	switch {
	case cached != nil && cached.etag == "" && (!recorded || m.Size != cached.Size()):
		// A plain file that someone else put there is taken as it is.
		identity := fmt.Sprintf("%s-%d-%d", s.commit, cached.Size(), cached.ModTime().UnixNano())
		return metadata{ETag: identity, Size: cached.Size()}, cached, nil
	case recorded:
		return m, cached, nil
	case s.offline == nil:
		m, err := s.client.remote.metadata(ctx, s.id, s.commit, name, attemptsUnless(cached != nil))
		if err == nil {
			s.note(s.cache.writeJSON(s.cache.metadataRecord(s.commit, name), m))
			return m, cached, nil
		}
		if cached == nil || ctx.Err() != nil {
			return metadata{}, nil, fmt.Errorf("%s: %w", name, err)
		}
		s.client.logger.Warn("using a cached file unchecked", "source", s.source, "file", name, "reason", err.Error())
	case cached == nil:
		return metadata{}, nil, s.notCached(name)
	}
	return metadata{ETag: cached.etag, Size: cached.Size()}, cached, nil
}

// notCached is not [fs.ErrNotExist]: the file may well be part of the model, and
// passing over it could change the model's answers.
func (s *snapshot) notCached(name string) error {
	kind := v2.NotFound
	if v2.KindOf(s.offline) == v2.NotReady {
		kind = v2.NotReady
	}
	return v2.Errorf(kind, "%s is not in the cache (%s) and cannot be downloaded (%s): run `ortserve pull %s` while online",
		name, s.cache.root, s.offline.Error(), s.source)
}

func (s *snapshot) hasBlob(m metadata) bool {
	info, err := os.Stat(s.cache.blob(m.ETag))
	return err == nil && info.Size() == m.Size
}

// note logs a failure to keep the cache's books, which a load can do without.
func (s *snapshot) note(err error) {
	if err != nil {
		s.client.logger.Debug("the Hugging Face cache was not updated", "source", s.source, "error", err)
	}
}

// checkFile makes the checks that need not read the whole file.
func checkFile(path, name string, m metadata) error {
	if err := sniff.Check(path, name); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() != m.Size {
		return v2.Errorf(v2.Invalid, "%s was cut off or changed: it has %d bytes, and the Hub's has %d", name, info.Size(), m.Size)
	}
	return nil
}
