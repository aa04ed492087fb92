package onnxfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// externalFile holds tensors that the graph file only points to.
type externalFile struct {
	runtimes.FileInfo
	// name is its name among the model's files.
	name string
}

// copyName is what the graph calls its i-th external file once resolved.
func copyName(i int) string { return fmt.Sprintf("model-%d.onnx_data", i) }

// resolveExternal checks each external tensor against the model's files, and
// points it at a name of our own, so no path of the user's reaches native code.
func (g *Graph) resolveExternal(ctx context.Context) error {
	indexes := map[string]int{}
	for _, tensor := range gather(g.Model).tensors {
		if tensor.GetDataLocation() == onnxpb.Tensor_DEFAULT {
			continue
		}
		entries := map[string]string{}
		for _, entry := range tensor.ExternalData {
			entries[entry.GetKey()] = entry.GetValue()
		}
		location := entries["location"]
		name := path.Join(path.Dir(g.name), location)
		if location == "" || path.IsAbs(location) || strings.ContainsAny(location, "\\\x00") || !fs.ValidPath(name) {
			return fmt.Errorf("%s: tensor %q has its external data at %q, which is not among the model's files; "+
				"save the model with a relative location inside its folder", g.name, tensor.GetName(), location)
		}
		index, known := indexes[name]
		if !known {
			index = len(g.external)
			indexes[name] = index
			if err := g.addExternal(ctx, name); err != nil {
				return err
			}
		}
		if err := g.checkExtent(ctx, tensor, entries, g.external[index]); err != nil {
			return err
		}
		tensor.ExternalData = []*onnxpb.Entry{{Key: new("location"), Value: new(copyName(index))}}
		for _, key := range []string{"offset", "length"} {
			if value := entries[key]; value != "" {
				tensor.ExternalData = append(tensor.ExternalData, &onnxpb.Entry{Key: new(key), Value: new(value)})
			}
		}
		g.Edited()
	}
	return nil
}

func (g *Graph) addExternal(ctx context.Context, name string) error {
	info, err := g.files.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s keeps weights in %q, which is missing; copy that file along with it", g.name, name)
	}
	if err != nil {
		return fmt.Errorf("%s keeps weights in %q: %w", g.name, name, err)
	}
	g.external = append(g.external, externalFile{info, name})
	return nil
}

// checkExtent matters because reading a mapping past its file's end is fatal.
func (g *Graph) checkExtent(ctx context.Context, tensor *onnxpb.Tensor, entries map[string]string, file externalFile) error {
	var offset, length uint64
	for key, into := range map[string]*uint64{"offset": &offset, "length": &length} {
		var err error
		if text := entries[key]; text != "" {
			if *into, err = strconv.ParseUint(text, 10, 62); err != nil {
				return fmt.Errorf("%s is corrupt: the external data of tensor %q has the %s %q; export it again", g.name, tensor.GetName(), key, text)
			}
		}
	}
	implied := float64(ort.ElementSize(onnxpb.DataType(tensor.GetDataType())))
	for _, dim := range tensor.Dims {
		implied *= float64(dim)
	}
	if end := float64(offset) + max(float64(length), implied); end > float64(file.Size) {
		// An LFS pointer or an HTML page is short too, and Fetch says which it is.
		if _, err := g.files.Fetch(ctx, file.name); err != nil {
			return err
		}
		return fmt.Errorf("%s is cut off: it has %d bytes, but tensor %q ends at byte %.0f; copy or download it again",
			file.name, file.Size, tensor.GetName(), end)
	}
	return nil
}

// ExternalNames lists the model's files that hold the graph's external data.
func (g *Graph) ExternalNames() (names []string) {
	for _, file := range g.external {
		names = append(names, file.name)
	}
	return names
}

// ExternalBytes is the size of those files.
func (g *Graph) ExternalBytes() (total int64) {
	for _, file := range g.external {
		total += file.Size
	}
	return total
}

// KeepExternal returns a folder with private copies of the external files, or
// nil if there are none.
// ONNX Runtime maps them, so rewriting the originals would change a loaded
// model's answers, and truncating them would kill the process.
func (g *Graph) KeepExternal(ctx context.Context, cache *store.Store) (*store.Entry, error) {
	if len(g.external) == 0 {
		return nil, nil
	}
	key := []string{"onnx external data", "1"}
	var origin store.Origin
	for _, file := range g.external {
		local, err := g.files.Fetch(ctx, file.name)
		if err == nil {
			local, err = filepath.Abs(local)
		}
		if err != nil {
			return nil, err
		}
		key = append(key, local, file.Identity, strconv.FormatInt(file.Size, 10))
		origin.Paths, origin.Version = append(origin.Paths, local), append(origin.Version, file.Identity)
	}
	return cache.Get(ctx, store.Key(key...), g.ExternalBytes(), func(dir string) (store.Origin, error) { return origin, g.copyExternal(ctx, dir) })
}

func (g *Graph) copyExternal(ctx context.Context, dir string) error {
	for i, file := range g.external {
		err := replaceFile(filepath.Join(dir, copyName(i)), func(to *os.File) error { return g.copyFile(ctx, to, file) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Graph) copyFile(ctx context.Context, to *os.File, file externalFile) error {
	local, err := g.files.Fetch(ctx, file.name)
	if err != nil {
		return err
	}
	from, err := os.Open(local)
	if err != nil {
		return err
	}
	defer from.Close()
	// Between files, Linux makes each step a reflink where the disk has them.
	const step = 256 << 20
	var copied, n int64
	for err == nil {
		if err = ctx.Err(); err == nil {
			n, err = io.CopyN(to, from, step)
			copied += n
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if now, err := g.files.Stat(ctx, file.name); err != nil || now != file.FileInfo || copied != file.Size {
		return fmt.Errorf("%s changed while it was being read; load the model again once it is fully written", file.name)
	}
	return nil
}

// replaceFile leaves the old file, if any, in place until the new one is whole.
func replaceFile(name string, write func(*os.File) error) error {
	partial := name + ".partial"
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, name)
}
