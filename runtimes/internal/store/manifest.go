package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// manifest holds the size of each of an entry's files.
type manifest map[string]int64

// seal flushes a finished folder to disk and then writes its manifest.
func seal(dir string) error {
	sizes := manifest{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err == nil {
			sizes[name] = info.Size()
		}
		return errors.Join(err, file.Sync(), file.Close())
	})
	if err != nil {
		return err
	}
	data, err := json.Marshal(sizes)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestName), data, 0o666)
}

func readManifest(dir string) (manifest, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err != nil {
		return nil, err
	}
	var sizes manifest
	err = json.Unmarshal(data, &sizes)
	return sizes, err
}

// isWhole catches a cache that was copied in part or cleaned by hand. Mapping
// a file that is too short would kill the process.
func isWhole(dir string) bool {
	sizes, err := readManifest(dir)
	if err != nil {
		return false
	}
	for name, size := range sizes {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() != size {
			return false
		}
	}
	return true
}
