// Package folder reads local model files without leaving their repository.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ortserve/ortserve/runtimes/realpath"
)

// ErrOutside is the answer for every path that leaves the repository, whether
// or not anything is there.
var ErrOutside = errors.New("does not lead to a file inside the model repository")

// Root is the boundary of one repository. Links may point anywhere within it.
type Root struct {
	// Dir is absolute, and as free of links as [realpath.Of] leaves it.
	Dir string
	// given is Dir as the operator spelled it, made absolute.
	given string
	// blobs are where the links of a Hub cache snapshot point: the repository's
	// own, and those that huggingface_hub shares between repositories.
	blobs []string
}

// NewRoot makes dir a boundary. The operator chose dir, so it may be a link.
func NewRoot(dir string) (Root, error) {
	given, err := filepath.Abs(dir)
	if err != nil {
		return Root{}, err
	}
	resolved, err := realpath.Of(given)
	if err != nil {
		return Root{}, err
	}
	root := Root{Dir: resolved, given: given}
	if cached := cmp.Or(CachedRepository(resolved), CachedRepository(filepath.Join(resolved, "snapshots"))); cached != "" {
		root.blobs = []string{filepath.Join(cached, "blobs"), filepath.Join(filepath.Dir(cached), "blobs")}
	}
	return root, nil
}

// CachedRepository returns the Hub cache's models--ORG--NAME folder when dir
// lies in one of its snapshots.
func CachedRepository(dir string) string {
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		if filepath.Base(dir) == "snapshots" && strings.HasPrefix(filepath.Base(parent), "models--") {
			return parent
		}
	}
	return ""
}

func within(dir, path string) (rel string, ok bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, dir != "" && err == nil && filepath.IsLocal(rel)
}

func (r Root) follow(link string) (string, error) {
	target, err := realpath.Of(link)
	if err != nil {
		return "", ErrOutside
	}
	for _, dir := range append([]string{r.Dir}, r.blobs...) {
		if _, ok := within(dir, target); ok {
			return target, nil
		}
	}
	return "", ErrOutside
}

// Locate turns name, which is absolute or relative to the resolved folder dir,
// into a path under the root. It follows no link.
func (r Root) Locate(dir, name string) (string, error) {
	path := filepath.FromSlash(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	for _, spelling := range []string{r.Dir, r.given} {
		if rel, ok := within(spelling, path); ok {
			return filepath.Join(r.Dir, rel), nil
		}
	}
	return "", ErrOutside
}

// Resolve is Locate followed through every link.
func (r Root) Resolve(dir, name string) (string, fs.FileInfo, error) {
	path, err := r.Locate(dir, name)
	if err != nil {
		return "", nil, err
	}
	rel, ok := within(dir, path)
	if !ok {
		dir = r.Dir
		rel, _ = within(dir, path)
	}
	// One element at a time, so that nothing is looked up beyond a link that leaves.
	var info fs.FileInfo
	for element := range strings.SplitSeq(rel, string(filepath.Separator)) {
		dir = filepath.Join(dir, element)
		if info, err = os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if dir, err = r.follow(dir); err == nil {
				info, err = os.Lstat(dir)
			}
		}
		if err != nil {
			return "", nil, withoutPath(err)
		}
	}
	return dir, info, nil
}

func withoutPath(err error) error {
	if errors.Is(err, syscall.ENOTDIR) {
		return fs.ErrNotExist
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// regular also keeps callers from blocking on a pipe or a device.
func (r Root) regular(dir, name string) (string, fs.FileInfo, error) {
	path, info, err := r.Resolve(dir, name)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	return path, info, err
}

// maxSettingsBytes bounds the settings and label files, which are read whole.
const maxSettingsBytes = 16 << 20

// ReadFile reads a small file. Its errors do not repeat the name.
func (r Root) ReadFile(dir, name string) ([]byte, error) {
	path, info, err := r.regular(dir, name)
	if err != nil {
		return nil, err
	}
	if info.Size() > maxSettingsBytes {
		return nil, fmt.Errorf("%d bytes is past the %d MiB that a settings or label file may hold", info.Size(), maxSettingsBytes>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSettingsBytes))
	return data, withoutPath(err)
}

// Listing is a folder's content, in name order and without hidden entries.
type Listing struct {
	Files   []string
	Folders []Subfolder
	// Outside are the links among Files that lead nowhere in the repository.
	// They are listed so that whoever needs one learns why it cannot be read.
	Outside []string
	// Unfinished is set while [WriteWhole] has yet to complete the folder.
	Unfinished bool
}

// Subfolder is a folder's name in its parent and its resolved path.
type Subfolder struct{ Name, Dir string }

// ReadDir lists the resolved folder dir.
func (r Root) ReadDir(dir string) (Listing, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Listing{}, withoutPath(err)
	}
	var listing Listing
	for _, entry := range entries {
		name := entry.Name()
		listing.Unfinished = listing.Unfinished || name == stagingName
		if isClutter(name) {
			continue
		}
		path, isDir := filepath.Join(dir, name), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			target, info, err := r.Resolve(dir, name)
			if err != nil {
				listing.Outside = append(listing.Outside, name)
			}
			path, isDir = target, err == nil && info.IsDir()
		}
		if isDir {
			listing.Folders = append(listing.Folders, Subfolder{name, path})
		} else {
			listing.Files = append(listing.Files, name)
		}
	}
	return listing, nil
}

// isClutter also covers Kubernetes' ..data folders, which the visible links
// lead into, and the temporary files of rsync.
func isClutter(name string) bool {
	switch name {
	case "__pycache__", "__MACOSX", "lost+found", "Thumbs.db":
		return true
	}
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".log")
}
