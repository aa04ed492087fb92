// Package hub reads models from the Hugging Face Hub, through the cache that
// huggingface_hub keeps.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"

	"github.com/gofrs/flock"

	"github.com/ortserve/ortserve/models/internal/hubid"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options are what a Client does not take from the environment.
type Options struct {
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Progress shows a bar for each large download, if it is a terminal.
	// Otherwise progress goes to the log.
	Progress io.Writer
}

// Client opens Hub repositories. It is safe for concurrent use.
type Client struct {
	env      environment
	logger   *slog.Logger
	remote   *remote
	progress *progress
	used     cached.Holder
	// Tests replace these.
	tryLock   func(*flock.Flock) (bool, error)
	freeSpace func(folder string) (int64, error)
}

// New makes a client, reading HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN,
// HF_HUB_OFFLINE and their relatives as huggingface_hub does.
func New(options Options) *Client {
	env := readEnvironment()
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	if env.noProgressBars {
		options.Progress = nil
	}
	return &Client{
		env:       env,
		logger:    options.Logger,
		remote:    newRemote(env, options.Logger),
		progress:  newProgress(options.Progress, options.Logger),
		tryLock:   (*flock.Flock).TryLock,
		freeSpace: freeSpace,
	}
}

// Git names commits by SHA-1, or by SHA-256 in newer repositories.
var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Open returns the files of "org/name[@revision]", pinned to the commit that
// the revision names now. It downloads none of them. Offline, or if the Hub does
// not serve the repository, it uses the commit that the cache last saw.
func (c *Client) Open(ctx context.Context, source string) (runtimes.Files, error) {
	id, revision, ok := hubid.Parse(source)
	if !ok {
		return nil, v2.Errorf(v2.Invalid, "%q is not a Hub id, which has the form org/name or org/name@revision", source)
	}
	if c.env.cache == "" {
		return nil, fmt.Errorf("%s: there is no home folder for the Hugging Face cache: set HF_HOME or HF_HUB_CACHE", source)
	}
	s := &snapshot{client: c, source: source, id: id, revision: revision, cache: newRepoCache(c.env, id)}
	c.use(s.cache)
	known, isCached := s.cache.commitOf(revision)

	if c.env.offline {
		if !isCached {
			return nil, v2.Errorf(v2.NotFound, "%s is not in the cache (%s), and HF_HUB_OFFLINE is set: run `ortserve pull %s` while online, or set HF_HUB_CACHE to a cache that has it",
				source, c.env.cache, source)
		}
		return s.useCache(known, errors.New("HF_HUB_OFFLINE is set"))
	}
	if isCached && known == revision {
		// A commit never changes, so there is nothing to ask.
		if names, ok := s.cache.listing(known); ok {
			s.commit, s.names, s.listed = known, names, true
			return s, nil
		}
	}

	commit, names, err := c.remote.revision(ctx, id, revision, attemptsUnless(isCached))
	if err != nil {
		if !isCached || ctx.Err() != nil || errors.Is(err, errNoRevision) {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		c.logger.Warn("using the cached copy of a Hub model", "source", source, "commit", known, "reason", err.Error())
		return s.useCache(known, err)
	}
	s.commit, s.names, s.listed = commit, names, true
	s.note(s.cache.saveListing(commit, names))
	c.use(s.cache) // Its folder may be new.
	return s, nil
}
