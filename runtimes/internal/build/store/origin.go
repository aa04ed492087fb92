package store

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/ortserve/ortserve/runtimes/cached"
)

const (
	// originName holds the digests of an entry's [Origin]: its paths, then its version.
	originName = ".ortserve-origin"
	// supersededName marks an entry that goes as soon as nobody uses it.
	supersededName = ".ortserve-superseded"
)

// Origin is what an entry was made from. Only those who may read these files
// may read the entry, and it supersedes those made from their other versions.
type Origin struct {
	Paths   []string
	Version []string
	// Kind and Purpose are for whoever lists the cache.
	Kind    cached.Kind
	Purpose string
	// Downloaded says that the entry can be found and used when Paths are gone.
	Downloaded bool
}

// record notes the origin in a finished folder, and opens that to its readers.
func (o Origin) record(dir string) error {
	if len(o.Paths) == 0 {
		return nil
	}
	paths := make([]string, len(o.Paths))
	for i, path := range o.Paths {
		var err error
		if paths[i], err = filepath.Abs(path); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, originName), []byte(Key(paths...)+" "+Key(o.Version...)), 0o666); err != nil {
		return err
	}
	l := label{Kind: o.Kind, Purpose: o.Purpose}
	if o.Downloaded {
		l.Downloads = paths
	}
	if err := l.write(dir); err != nil {
		return err
	}
	return openToReadersOf(dir, paths)
}

func originOf(dir string) (paths, version string) {
	text, _ := os.ReadFile(filepath.Join(dir, originName))
	paths, version, _ = strings.Cut(string(text), " ")
	return paths, version
}

// supersede marks the entries that were made from other versions of dir's files.
func (s *Store) supersede(dir string) {
	paths, version := originOf(dir)
	if paths == "" {
		return
	}
	for _, other := range s.dirs() {
		if otherPaths, otherVersion := originOf(other); otherPaths == paths && otherVersion != version {
			_ = os.WriteFile(filepath.Join(other, supersededName), nil, 0o666) // Else eviction takes it.
		}
	}
}

func isSuperseded(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, supersededName))
	return err == nil
}
