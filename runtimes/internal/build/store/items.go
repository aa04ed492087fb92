package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes/cached"
)

const (
	// labelName holds an entry's [label].
	labelName = ".ortserve-label.json"
	// pulledName marks an entry that a pull has made or found.
	pulledName = ".ortserve-pulled"
)

type label struct {
	Kind    cached.Kind `json:"kind"`
	Purpose string      `json:"purpose"`
	// Downloads are the files that the entry serves without, but cannot be made without.
	Downloads []string `json:"downloads,omitempty"`
}

func (l label) write(dir string) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, labelName), data, 0o666)
}

func labelOf(dir string) label {
	l := label{Kind: cached.Graph, Purpose: "unknown, from an earlier release"}
	if data, err := os.ReadFile(filepath.Join(dir, labelName)); err == nil {
		_ = json.Unmarshal(data, &l) // It stays unknown.
	}
	return l
}

// lastUsed is zero for an entry that has no manifest.
func lastUsed(dir string) time.Time {
	info, err := os.Stat(filepath.Join(dir, manifestName))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func noteUse(dir string) {
	now := time.Now()
	_ = os.Chtimes(filepath.Join(dir, manifestName), now, now) // The cache may be read-only.
}

func notePull(ctx context.Context, dir string) {
	if mark := filepath.Join(dir, pulledName); cached.IsForPull(ctx) && isMissing(mark) {
		_ = os.WriteFile(mark, nil, 0o666) // The cache may be read-only.
	}
}

// mayBePulled is true of an earlier release's entries too, which do not say.
func mayBePulled(dir string) bool {
	return !isMissing(filepath.Join(dir, pulledName)) || isMissing(filepath.Join(dir, labelName))
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

// Items lists the entries, finished or not. It changes nothing.
func (s *Store) Items() (items []cached.Item) {
	for _, dir := range s.dirs() {
		if !isMissing(dir) || !isMissing(dir+partialSuffix) {
			items = append(items, itemOf(dir))
		}
	}
	return items
}

func itemOf(dir string) cached.Item {
	l, used := labelOf(dir), lastUsed(dir)
	item := cached.Item{
		ID: cached.ShortID(filepath.Base(dir)), Kind: l.Kind, Purpose: l.Purpose, Path: dir, LastUsed: used, InUse: cached.IsHeld(dir + useLockSuffix),
		Remove: func() error { return removeIfFree(dir, func() bool { return lastUsed(dir).Equal(used) }) },
	}
	item.Bytes, _ = cached.Measure(dir, dir+partialSuffix)
	switch _, err := manifestOf(dir); {
	case errors.Is(err, fs.ErrPermission):
		item.Purpose, item.Keep = "private to another user", "it is another user's"
	case err != nil:
		item.Purpose = "an unfinished conversion or copy"
	case slices.ContainsFunc(l.Downloads, isMissing):
		item.Caution = "it serves offline, and its weights are no longer on disk"
	default:
		item.MayBeUsedUnseen = mayBePulled(dir)
	}
	return item
}
