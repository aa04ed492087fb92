// Package cached describes what is kept on disk between runs, and keeps what a
// process is using from being removed.
package cached

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Kind is a sort of [Item].
type Kind string

// The kinds. A Copy is of an ONNX model's external data, and Python is a handler's packages.
const (
	Graph    Kind = "graph"
	Copy     Kind = "copy"
	Library  Kind = "library"
	Python   Kind = "python"
	Download Kind = "download"
)

// Item is a folder that is kept or removed as a whole.
type Item struct {
	ID      string `json:"id"`
	Kind    Kind   `json:"kind"`
	Purpose string `json:"purpose"`
	Path    string `json:"path"`
	Bytes   int64  `json:"bytes"`
	// LastUsed is zero for what was never finished.
	LastUsed time.Time `json:"last_used,omitzero"`
	InUse    bool      `json:"in_use"`
	// Keep is why it must never be removed, and Caution why only someone who names it may remove it.
	Keep    string `json:"-"`
	Caution string `json:"-"`
	// MayBeUsedUnseen says that servers may read it through a read-only mount, which leaves LastUsed as it was.
	MayBeUsedUnseen bool `json:"-"`
	// CheckSource, unless nil, fails if the item could not be fetched again.
	CheckSource func(context.Context) error `json:"-"`
	// Remove gives [ErrInUse] if a process has taken the item up since it was listed.
	Remove func() error `json:"-"`
}

// ErrInUse keeps an item.
var ErrInUse = errors.New("it is in use")

// ShortID is enough of a digest to tell it from others.
func ShortID(digest string) string { return digest[:12] }

// Measure adds up the files in some folders, and finds when one was last written or,
// where the disk records that, read. It follows no link.
func Measure(dirs ...string) (bytes int64, touched time.Time) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			var stat unix.Stat_t
			if err == nil && entry.Type().IsRegular() && unix.Lstat(path, &stat) == nil {
				bytes += stat.Size
				touched = Latest(touched, Latest(time.Unix(stat.Atim.Unix()), time.Unix(stat.Mtim.Unix())))
			}
			return nil
		})
	}
	return bytes, touched
}

// Latest is the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
