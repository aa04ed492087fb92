package hub

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/ortserve/ortserve/models/internal/hubid"
	"github.com/ortserve/ortserve/runtimes/realpath"
	v2 "github.com/ortserve/ortserve/v2"
)

// repoCache is one repository's part of the cache:
//
//	blobs/ETAG                  content
//	snapshots/COMMIT/NAME       a relative link to a blob
//	refs/REVISION               a commit
//	trees/COMMIT.json           the commit's files, if huggingface_hub listed them
//	.no_exist/COMMIT/NAME       a file that huggingface_hub asked for in vain
//	.ortserve/COMMIT/           what the Hub said of that commit
//	.ortserve/downloads/ETAG    where we fetched a blob from
//
// The last two are our addition, which huggingface_hub ignores. With them, a model
// looks the same offline even though only some of its files were downloaded.
type repoCache struct {
	root, folder string
	noSymlinks   bool
}

const (
	incompleteSuffix = ".incomplete"
	recordsDir       = ".ortserve"
)

func newRepoCache(env environment, id string) repoCache {
	return repoCache{env.cache, filepath.Join(env.cache, "models--"+strings.ReplaceAll(id, "/", "--")), env.noSymlinks}
}

func (c repoCache) blob(etag string) string { return filepath.Join(c.folder, "blobs", etag) }

func (c repoCache) lock(etag string) string {
	return filepath.Join(c.root, ".locks", filepath.Base(c.folder), etag+".lock")
}

func (c repoCache) file(commit, name string) string {
	return filepath.Join(c.folder, "snapshots", commit, filepath.FromSlash(name))
}

func (c repoCache) ref(revision string) string {
	return filepath.Join(c.folder, "refs", filepath.FromSlash(revision))
}

func (c repoCache) records() string { return filepath.Join(c.folder, recordsDir) }

func (c repoCache) downloadRecord(etag string) string {
	return filepath.Join(c.records(), "downloads", etag)
}

func (c repoCache) listingRecord(commit string) string {
	return filepath.Join(c.records(), commit, "files.json")
}

// metadataRecord is a file for each name, so that processes never write over
// each other's records.
func (c repoCache) metadataRecord(commit, name string) string {
	return filepath.Join(c.records(), commit, fmt.Sprintf("%x.json", sha256.Sum256([]byte(name))))
}

// commitOf returns the commit of a revision, if the cache has a snapshot of it.
func (c repoCache) commitOf(revision string) (commit string, ok bool) {
	commit = revision
	if !commitPattern.MatchString(revision) {
		content, _ := os.ReadFile(c.ref(revision))
		if commit = strings.TrimSpace(string(content)); !commitPattern.MatchString(commit) {
			return "", false
		}
	}
	_, err := os.Stat(c.file(commit, ""))
	return commit, err == nil
}

func (c repoCache) saveRef(revision, commit string) error {
	if current, ok := c.commitOf(revision); ok && current == commit {
		return nil
	}
	return c.write(c.ref(revision), strings.NewReader(commit))
}

func (c repoCache) listing(commit string) (names []string, ok bool) {
	ok = readJSON(c.listingRecord(commit), &names)
	return names, ok && slices.IsSorted(names) && !slices.ContainsFunc(names, func(name string) bool { return !hubid.IsConfined(name) })
}

// tree is huggingface_hub's own listing. Without one, the snapshot of a
// download that was stopped would pass for the whole repository.
func (c repoCache) tree(commit string) (names []string, ok bool) {
	var tree struct {
		Version int `json:"format_version"`
		Files   map[string]struct{}
	}
	if !readJSON(filepath.Join(c.folder, "trees", commit+".json"), &tree) || tree.Version != 1 {
		return nil, false
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tree.Files)), func(name string) bool { return !hubid.IsConfined(name) }), true
}

func (c repoCache) recordsAbsence(commit, name string) bool {
	_, err := os.Stat(filepath.Join(c.folder, ".no_exist", commit, filepath.FromSlash(name)))
	return err == nil
}

func (c repoCache) saveListing(commit string, names []string) error {
	if saved, ok := c.listing(commit); ok && slices.Equal(saved, names) {
		return nil
	}
	// huggingface_hub takes a repository without this folder for a damaged one.
	if err := os.MkdirAll(filepath.Join(c.folder, "snapshots"), 0o777); err != nil {
		return err
	}
	return c.writeJSON(c.listingRecord(commit), names)
}

func (c repoCache) metadata(commit, name string) (m metadata, ok bool) {
	ok = readJSON(c.metadataRecord(commit, name), &m)
	return m, ok && m.valid()
}

// cachedNames lists a snapshot's files that have content.
func (c repoCache) cachedNames(commit string) ([]string, error) {
	var names []string
	snapshot := os.DirFS(c.file(commit, ""))
	err := fs.WalkDir(snapshot, ".", func(name string, _ fs.DirEntry, err error) error {
		if info, err := fs.Stat(snapshot, name); err == nil && info.Mode().IsRegular() && hubid.IsConfined(name) {
			names = append(names, name)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// cachedFile is a file of a snapshot.
type cachedFile struct {
	fs.FileInfo
	// etag is empty unless the file is a link to a blob. A cache that was
	// copied may hold plain files.
	etag string
}

// find returns nil if a snapshot lacks the file.
func (c repoCache) find(commit, name string) (*cachedFile, error) {
	path := c.file(commit, name)
	target, err := realpath.Of(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// Either folder may be a link to another disk.
	if !isWithin(c.folder, target) && !isWithin(c.root, target) {
		return nil, v2.Errorf(v2.Invalid, "%s is a link that leads out of the cache: delete it, or serve the model from a folder", path)
	}
	info, err := os.Stat(target)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, v2.Errorf(v2.Invalid, "%s is not a regular file: delete it", path)
	}
	file := &cachedFile{FileInfo: info}
	if link, err := os.Readlink(path); err == nil && filepath.Base(filepath.Dir(link)) == "blobs" {
		file.etag = filepath.Base(link)
	}
	return file, nil
}

func isWithin(folder, resolved string) bool {
	folder, err := realpath.Of(folder)
	return err == nil && strings.HasPrefix(resolved, folder+string(filepath.Separator))
}

// link puts a blob in a snapshot. Where there are no symbolic links, a blob
// that is new moves there. An older one may have links to it, and stays.
func (c repoCache) link(commit, name, etag string, isNew bool) error {
	path := c.file(commit, name)
	target, err := filepath.Rel(filepath.Dir(path), c.blob(etag))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if !c.noSymlinks && renameio.Symlink(target, path) == nil {
		return nil
	}
	if isNew {
		return os.Rename(c.blob(etag), path)
	}
	blob, err := os.Open(c.blob(etag))
	if err != nil {
		return err
	}
	defer blob.Close()
	return c.write(path, blob)
}

// write has a file take path's place in one step.
func (c repoCache) write(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// Not beside path, where it would pass for a file or a revision.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(c.folder), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // A later sweep takes what is left.
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func (c repoCache) writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.write(path, bytes.NewReader(content))
}

func readJSON(path string, value any) bool {
	content, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(content, value) == nil
}
