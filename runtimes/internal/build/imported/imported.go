// Package imported takes a user's ONNX graph from a model's files, and keeps a
// private copy of its external data in the store.
package imported

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxfile"
)

// File is a graph whose external files are all there.
type File struct {
	*onnxfile.Graph
	files runtimes.Files
	// stats has one for each external file.
	stats []runtimes.FileInfo
}

// Size is that of a graph file, which it does not fetch.
func Size(ctx context.Context, files runtimes.Files, name string) (int64, error) {
	info, err := files.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("%s has no file %q: %w", files, name, fs.ErrNotExist)
	case err == nil && info.Size > math.MaxInt32:
		return 0, fmt.Errorf("%s is over the 2 GiB that a graph file can hold; export it with external data", name)
	}
	return info.Size, err
}

// Read parses a graph and checks where it keeps its weights, without fetching them.
func Read(ctx context.Context, files runtimes.Files, name string) (*File, error) {
	path, err := files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f := &File{files: files}
	if f.Graph, err = onnxfile.Parse(name, data); err != nil {
		return nil, err
	}
	for _, external := range f.External {
		if err := f.stat(ctx, external); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// stat checks the size, because reading a mapping past its file's end is fatal.
func (f *File) stat(ctx context.Context, external onnxfile.ExternalFile) error {
	info, err := f.files.Stat(ctx, external.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s keeps weights in %q, which is missing; copy that file along with it", f.Name, external.Name)
	case err != nil:
		return fmt.Errorf("%s keeps weights in %q: %w", f.Name, external.Name, err)
	case external.End > float64(info.Size):
		// An LFS pointer or an HTML page is short too, and Fetch says which it is.
		if _, err := f.files.Fetch(ctx, external.Name); err != nil {
			return err
		}
		return fmt.Errorf("%s is cut off: it has %d bytes, but tensor %q ends at byte %.0f; copy or download it again",
			external.Name, info.Size, external.LastTensor, external.End)
	}
	f.stats = append(f.stats, info)
	return nil
}

// ExternalBytes is the size of the external files.
func (f *File) ExternalBytes() (total int64) {
	for _, info := range f.stats {
		total += info.Size
	}
	return total
}

// KeepExternal points the graph at private copies of its external files, until release.
// ONNX Runtime maps them, so rewriting the originals would change a loaded
// model's answers, and truncating them would kill the process.
func (f *File) KeepExternal(ctx context.Context, cache *store.Store) (release func(), _ error) {
	if len(f.External) == 0 {
		return func() {}, nil
	}
	key := []string{"onnx external data", "1"}
	origin := store.Origin{Kind: cached.Copy, Purpose: "the external data of " + f.Name + " in " + f.files.String()}
	for i, info := range f.stats {
		local, err := f.files.Fetch(ctx, f.External[i].Name)
		if err == nil {
			local, err = filepath.Abs(local)
		}
		if err != nil {
			return nil, err
		}
		key = append(key, local, info.Identity, strconv.FormatInt(info.Size, 10))
		origin.Paths, origin.Version = append(origin.Paths, local), append(origin.Version, info.Identity)
	}
	entry, err := cache.Get(ctx, store.Key(key...), f.ExternalBytes(), func(dir string) (store.Origin, error) { return origin, f.copyExternal(ctx, dir) })
	if err != nil {
		return nil, err
	}
	f.DataDir = entry.Dir
	return entry.Release, nil
}

func (f *File) copyExternal(ctx context.Context, dir string) error {
	for i, before := range f.stats {
		name, to := f.External[i].Name, filepath.Join(dir, onnxfile.CopyName(i))
		if err := store.Copy(ctx, to, f.files, name); err != nil {
			return err
		}
		copied, err := os.Stat(to)
		if err != nil {
			return err
		}
		if now, err := f.files.Stat(ctx, name); err != nil || now != before || copied.Size() != before.Size {
			return fmt.Errorf("%s changed while it was being read; load the model again once it is fully written", name)
		}
	}
	return nil
}

// Write puts the model in dir under this name. The graph comes last, so that a folder that has one is whole.
func (f *File) Write(ctx context.Context, dir, name string) error {
	if err := f.copyExternal(ctx, dir); err != nil {
		return err
	}
	data, err := f.Bytes()
	if err != nil {
		return err
	}
	return store.WriteFile(ctx, filepath.Join(dir, name), bytes.NewReader(data))
}
