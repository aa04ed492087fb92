package folder

import (
	"path/filepath"
	"strings"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// served holds the repositories of the Hub's cache whose snapshots were given as folders.
var served cached.Holder

// holdRepository keeps the files from being pruned, if they are in the Hub's cache.
func (f *Files) holdRepository() {
	if repository := CachedRepository(f.Dir); repository != "" {
		served.Hold(repository)
	}
}

// Commit answers [runtimes.CommitOf], for a folder in a snapshot of the Hub's cache.
func (f *Files) Commit() string {
	repository := CachedRepository(f.Dir)
	if repository == "" {
		return ""
	}
	below, _ := strings.CutPrefix(f.Dir, filepath.Join(repository, "snapshots"))
	commit, _, _ := strings.Cut(strings.TrimPrefix(below, "/"), "/")
	return commit
}
