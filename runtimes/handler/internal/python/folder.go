package python

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/realpath"
)

// A folder's smallest files are kept in memory, within these bounds. Weights never are.
const (
	maxKeptFile  = 16 << 20
	maxKeptTotal = 64 << 20
)

var weightExtensions = []string{".safetensors", ".onnx", ".onnx_data", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".gguf", ".ot", ".tflite", ".cached"}

// IsWeights goes by a file's name.
func IsWeights(name string) bool { return slices.Contains(weightExtensions, path.Ext(name)) }

// Folder is a folder's absolute path, and the files in it that a handler may read.
type Folder struct {
	Dir   string
	Names []string
}

// keptFolder remembers a folder as it was loaded, for the workers that start
// later. It writes nothing unless one of them finds the folder changed, or the
// folder is another container's.
type keptFolder struct {
	dir string
	// entries lists each subfolder that has one of the files.
	entries map[string][]string
	files   map[string]fs.FileInfo
	// contents lacks the files that are too large to keep.
	contents map[string][]byte
	// copyDir is empty until a copy is needed.
	copyDir string
}

func keep(folder Folder) (*keptFolder, error) {
	k := &keptFolder{dir: folder.Dir, entries: map[string][]string{}, files: map[string]fs.FileInfo{}, contents: map[string][]byte{}}
	for _, name := range folder.Names {
		var err error
		if k.files[name], err = os.Stat(k.path(name)); err != nil {
			return nil, err
		}
		for sub := path.Dir(name); k.entries[sub] == nil; sub = path.Dir(sub) {
			if k.entries[sub], err = k.list(sub); err != nil {
				return nil, err
			}
		}
	}
	var total int64
	bySize := func(a, b string) int { return cmp.Compare(k.files[a].Size(), k.files[b].Size()) }
	for _, name := range slices.SortedFunc(maps.Keys(k.files), bySize) {
		size := k.files[name].Size()
		if IsWeights(name) || size > maxKeptFile || total+size > maxKeptTotal {
			continue
		}
		content, err := os.ReadFile(k.path(name))
		if err != nil {
			return nil, err
		}
		k.contents[name], total = content, total+size
	}
	return k, nil
}

func (k *keptFolder) path(name string) string { return filepath.Join(k.dir, filepath.FromSlash(name)) }

func (k *keptFolder) list(sub string) ([]string, error) {
	entries, err := os.ReadDir(k.path(sub))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// asLoaded returns a folder that holds what this one did: itself, or else a copy.
func (k *keptFolder) asLoaded() (string, error) {
	for name, before := range k.files {
		if _, isKept := k.contents[name]; isKept {
			continue
		}
		if now, err := os.Stat(k.path(name)); err != nil || !os.SameFile(before, now) || now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime()) {
			return "", fmt.Errorf("%s has changed since the model was loaded; load the model again", name)
		}
	}
	if k.copyDir == "" && k.hasChanged() {
		if err := k.restore(); err != nil {
			return "", fmt.Errorf("the handler's folder has changed, and its earlier files cannot be written elsewhere (%w); load the model again", errors.Join(err, k.close()))
		}
	}
	return k.current(), nil
}

func (k *keptFolder) current() string { return cmp.Or(k.copyDir, k.dir) }

// bringHome makes the copy at once for a folder in another container, where
// Python can name neither its working folder nor the real path of a module.
func (k *keptFolder) bringHome() error {
	if k.dir == "" || k.copyDir != "" {
		return nil
	}
	resolved, err := realpath.Of(k.dir)
	if err != nil || !realpath.IsForeign(resolved) {
		return err
	}
	if err := k.restore(); err != nil {
		return fmt.Errorf("a handler in another container runs from a copy, which cannot be written (%w); set TMPDIR to a folder that can be", err)
	}
	return nil
}

// linksTo stands for dir, and keeps nothing of it. If dir is another container's, it is a folder of links.
func linksTo(dir string) (k *keptFolder, err error) {
	k = &keptFolder{dir: dir, entries: map[string][]string{}}
	if k.entries["."], err = k.list("."); err != nil {
		return nil, err
	}
	if err := k.bringHome(); err != nil {
		return nil, errors.Join(err, k.close())
	}
	return k, nil
}

// hasChanged counts a new module, which may shadow another, but no other new
// file, which the handler may have written.
func (k *keptFolder) hasChanged() bool {
	for name, before := range k.contents {
		if now, err := os.Stat(k.path(name)); err != nil || now.Size() != int64(len(before)) {
			return true
		}
		if now, err := os.ReadFile(k.path(name)); err != nil || !bytes.Equal(now, before) {
			return true
		}
	}
	for sub, before := range k.entries {
		isNewModule := func(name string) bool { return path.Ext(name) == ".py" && !slices.Contains(before, name) }
		if now, err := k.list(sub); err != nil || slices.ContainsFunc(now, isNewModule) {
			return true
		}
	}
	return false
}

// restore writes what was kept to a private folder, and links to the rest.
func (k *keptFolder) restore() (err error) {
	if k.copyDir, err = os.MkdirTemp("", "ortserve-handler-"); err != nil {
		return err
	}
	for sub, entries := range k.entries {
		if err := os.MkdirAll(filepath.Join(k.copyDir, sub), 0o700); err != nil {
			return err
		}
		for _, entry := range entries {
			name := path.Join(sub, entry)
			if content, isKept := k.contents[name]; isKept {
				err = os.WriteFile(filepath.Join(k.copyDir, name), content, k.files[name].Mode().Perm())
			} else if k.entries[name] == nil {
				err = os.Symlink(k.path(name), filepath.Join(k.copyDir, name))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *keptFolder) close() error {
	dir := k.copyDir
	k.copyDir = ""
	return os.RemoveAll(dir)
}
