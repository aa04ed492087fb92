package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// download is the record that a blob was fetched by us, and not by another tool.
type download struct {
	Commit string `json:"commit"`
	Name   string `json:"name"`
}

// use keeps a repository from being pruned while the client lives, since a reload
// or a handler's worker may read it at any time.
func (c *Client) use(cache repoCache) {
	c.used.Hold(cache.folder)
	if now := time.Now(); !c.env.offline {
		_ = os.Chtimes(cache.records(), now, now) // The cache may be read-only.
	}
}

// Cached lists the repositories in the Hugging Face cache that ortserve has opened.
func (c *Client) Cached() (items []cached.Item) {
	entries, _ := os.ReadDir(c.env.cache)
	for _, entry := range entries {
		name, isModel := strings.CutPrefix(entry.Name(), "models--")
		id := strings.ReplaceAll(name, "--", "/")
		cache := newRepoCache(c.env, id)
		if records, err := os.Stat(cache.records()); isModel && err == nil {
			items = append(items, c.itemOf(id, cache, records.ModTime()))
		}
	}
	return items
}

func (c *Client) itemOf(id string, cache repoCache, opened time.Time) cached.Item {
	item := cached.Item{ID: id, Kind: cached.Download, Purpose: "its files from the Hub", Path: cache.folder, InUse: cached.IsHeld(cache.folder)}
	bytes, read := cached.Measure(cache.blob(""), filepath.Join(cache.folder, "snapshots"))
	item.Bytes, item.LastUsed = bytes, cached.Latest(opened, read)
	downloads, err := cache.ownDownloads()
	if err != nil {
		item.Keep = err.Error()
	}
	item.CheckSource = func(ctx context.Context) error { return c.checkServed(ctx, id, downloads) }
	item.Remove = func() error {
		return cached.Claim([]string{cache.folder}, func() error {
			if now, err := cache.ownDownloads(); err != nil || len(now) != len(downloads) {
				return cached.ErrInUse
			}
			return os.RemoveAll(cache.folder)
		})
	}
	return item
}

var (
	errShared     = errors.New("another tool has used it, or an earlier release downloaded it")
	errUnfinished = errors.New("a download into it is unfinished")
)

// ownDownloads are by ETag. It fails unless we wrote everything in the repository's
// folder: huggingface_hub leaves traces of its own even when it finds all its files there.
func (c repoCache) ownDownloads() (map[string]download, error) {
	downloads := map[string]download{}
	own := func(etag string) error {
		var d download
		if !readJSON(c.downloadRecord(etag), &d) {
			return errShared
		}
		downloads[etag] = d
		return nil
	}
	return downloads, filepath.WalkDir(c.folder, func(path string, entry fs.DirEntry, err error) error {
		top, below, _ := strings.Cut(strings.TrimPrefix(path, c.folder+"/"), "/")
		isLink := err == nil && entry.Type()&fs.ModeSymlink != 0
		switch {
		case err != nil:
			return err
		case path == c.folder && !isLink:
			return nil
		case top == recordsDir && entry.IsDir(), top == "refs" && entry.IsDir():
			return fs.SkipDir
		case (top == "blobs" || top == "snapshots") && entry.IsDir():
			return nil
		case top == "blobs" && strings.HasSuffix(below, incompleteSuffix):
			return errUnfinished
		case top == "blobs" && !isLink:
			return own(below)
		case top == "snapshots":
			commit, name, _ := strings.Cut(below, "/")
			m, recorded := c.metadata(commit, name)
			// A file that was put there by hand, or edited, is not the Hub's.
			if file, _ := c.find(commit, name); recorded && file != nil && file.Size() == m.Size && (file.etag == m.ETag || !isLink) {
				return own(m.ETag)
			}
		}
		return errShared
	})
}

// checkServed asks the Hub for each file, since a repository may have been removed or closed.
func (c *Client) checkServed(ctx context.Context, id string, downloads map[string]download) error {
	if c.env.offline {
		return errors.New("HF_HUB_OFFLINE is set")
	}
	for etag, d := range downloads {
		m, err := c.remote.metadata(ctx, id, d.Commit, d.Name, attemptsUnless(true))
		if err != nil {
			return fmt.Errorf("%s: %w", d.Name, err)
		}
		if m.ETag != etag {
			return fmt.Errorf("the Hub now has another %s", d.Name)
		}
	}
	return nil
}
