package store

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Manifest describes each of an entry's files, by its name in the folder.
type Manifest map[string]File

// File tells a file from a damaged copy of it.
type File struct {
	Size int64 `json:"size"`
	// Checksums has one for each block, so that all cores can share a large file.
	Checksums []uint32 `json:"crc32c"`
}

const (
	blockBytes = 32 << 20
	// readBytes stays in a core's cache between the read and the sum.
	readBytes = 128 << 10
)

// Processors have an instruction for this polynomial.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Describe reads a whole file.
func Describe(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return File{}, err
	}
	checksums := make([]uint32, (info.Size()+blockBytes-1)/blockBytes)
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for block := range checksums {
		readers.Go(func() error {
			sum := crc32.New(castagnoli)
			_, err := io.CopyBuffer(sum, io.NewSectionReader(file, int64(block)*blockBytes, blockBytes), make([]byte, readBytes))
			checksums[block] = sum.Sum32()
			return err
		})
	}
	return File{info.Size(), checksums}, readers.Wait()
}

// Bytes is the size of all the files.
func (m Manifest) Bytes() (total int64) {
	for _, file := range m {
		total += file.Size
	}
	return total
}

// Matches reads every file in dir, and reports whether each is as described.
func (m Manifest) Matches(dir string) bool {
	for name, want := range m {
		got, err := Describe(filepath.Join(dir, name))
		if err != nil || got.Size != want.Size || !slices.Equal(got.Checksums, want.Checksums) {
			return false
		}
	}
	return true
}

// seal flushes a finished folder to disk and then writes its manifest.
func seal(dir string) error {
	manifest := Manifest{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		manifest[name], err = Describe(file.Name())
		return errors.Join(err, file.Sync(), file.Close())
	})
	if err != nil {
		return err
	}
	return manifest.Write(filepath.Join(dir, manifestName))
}

// Write saves the manifest for [ReadManifest].
func (m Manifest) Write(path string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

// ReadManifest refuses one that names a file outside its folder.
func ReadManifest(path string) (Manifest, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var manifest Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	for name := range manifest {
		if !filepath.IsLocal(name) {
			return nil, &fs.PathError{Op: "list", Path: name, Err: fs.ErrInvalid}
		}
	}
	return manifest, nil
}

func manifestOf(dir string) (Manifest, error) { return ReadManifest(filepath.Join(dir, manifestName)) }

// isWhole catches a cache that was copied in part or cleaned by hand, without
// reading the files.
func isWhole(dir string) bool {
	manifest, err := manifestOf(dir)
	if err != nil {
		return false
	}
	for name, file := range manifest {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() != file.Size {
			return false
		}
	}
	return true
}

// isIntact also catches changed bytes, which would change a model's answers.
func isIntact(dir string) bool {
	manifest, err := manifestOf(dir)
	return err == nil && manifest.Matches(dir)
}
