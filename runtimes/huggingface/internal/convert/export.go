package convert

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// An exported folder is the model as it came, and beside it the converted
// graph. The graph's folder is named by its key, so one that is stale, because the
// builder or the weights have changed, is passed over and built again.
const exportedPrefix = "ortserve-"

// exportedSuffix keeps the folder from looking like an .onnx export by some
// other tool.
const exportedSuffix = ".cached"

// exportedManifest describes the graph's files, so that a copy of the folder that
// was cut off or damaged does not fill the cache with a wrong graph.
const exportedManifest = "manifest.json"

// exportedName depends on the weights' content, since copying a folder changes
// every other identity that its files have.
func (c *Conversion) exportedName(shards []weights.File) (string, error) {
	var checksums []string
	for _, shard := range shards {
		file, err := store.Describe(shard.Path)
		if err != nil {
			return "", err
		}
		checksums = append(checksums, fmt.Sprint(file))
	}
	return exportedPrefix + c.key(checksums), nil
}

// Export writes the model and its converted graph to outputDir.
func (c *Conversion) Export(ctx context.Context, converted *store.Entry, outputDir string) error {
	shards, err := c.Source.FetchShards(ctx)
	if err != nil {
		return err
	}
	name, err := c.exportedName(shards)
	if err != nil {
		return err
	}
	manifest, err := converted.Manifest()
	if err != nil {
		return err
	}
	// The folder's name appears only once it is whole.
	partial := filepath.Join(outputDir, name+".partial")
	for file := range manifest {
		if err := store.CopyFile(ctx, filepath.Join(partial, file+exportedSuffix), filepath.Join(converted.Dir, file)); err != nil {
			return err
		}
	}
	if err := manifest.Write(filepath.Join(partial, exportedManifest)); err != nil {
		return err
	}
	if err := os.Rename(partial, filepath.Join(outputDir, name)); err != nil {
		return err
	}
	var names []string
	for _, shard := range shards {
		names = append(names, shard.Name)
	}
	return c.Source.CopyUsed(ctx, outputDir, names...)
}

// copyExported fills dir from an exported graph, if the folder has a fresh one.
func (c *Conversion) copyExported(ctx context.Context, shards []weights.File, dir string) (bool, error) {
	if !slices.ContainsFunc(c.Source.Names, func(name string) bool { return strings.HasPrefix(name, exportedPrefix) }) {
		return false, nil
	}
	name, err := c.exportedName(shards)
	if err != nil {
		return false, err
	}
	var manifest store.Manifest
	if local, err := c.Source.Files.Fetch(ctx, name+"/"+exportedManifest); err == nil {
		manifest, _ = store.ReadManifest(local) // Without it, the weights are converted.
	}
	for file, want := range manifest {
		if info, err := c.Source.Files.Stat(ctx, name+"/"+file+exportedSuffix); err != nil || info.Size != want.Size {
			return false, nil //nolint:nilerr // The weights are converted instead.
		}
	}
	for file := range manifest {
		if err := store.Copy(ctx, filepath.Join(dir, file), c.Source.Files, name+"/"+file+exportedSuffix); err != nil {
			return false, err
		}
	}
	// A conversion writes over the same files.
	return len(manifest) > 0 && manifest.Matches(dir), nil
}
