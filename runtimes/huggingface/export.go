package huggingface

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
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
func (s *source) exportedName(target graph.Target, shards []weights.File) (string, error) {
	var checksums []string
	for _, shard := range shards {
		file, err := store.Describe(shard.Path)
		if err != nil {
			return "", err
		}
		checksums = append(checksums, fmt.Sprint(file))
	}
	return exportedPrefix + s.graphKey(target, checksums), nil
}

func (s *source) export(ctx context.Context, target graph.Target, converted *store.Entry, outputDir string) error {
	shards, err := s.fetchShards(ctx)
	if err != nil {
		return err
	}
	name, err := s.exportedName(target, shards)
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
		if err := store.CopyFile(filepath.Join(partial, file+exportedSuffix), filepath.Join(converted.Dir, file)); err != nil {
			return err
		}
	}
	if err := manifest.Write(filepath.Join(partial, exportedManifest)); err != nil {
		return err
	}
	if err := os.Rename(partial, filepath.Join(outputDir, name)); err != nil {
		return err
	}
	names := slices.Clone(s.used)
	for _, shard := range shards {
		names = append(names, shard.Name)
	}
	// config.json, read first and written last, is what makes the folder a model.
	for _, name := range slices.Backward(names) {
		if err := s.copy(ctx, name, filepath.Join(outputDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// copyExported fills dir from an exported graph, if the folder has a fresh one.
func (s *source) copyExported(ctx context.Context, target graph.Target, shards []weights.File, dir string) (bool, error) {
	if !slices.ContainsFunc(s.names, func(name string) bool { return strings.HasPrefix(name, exportedPrefix) }) {
		return false, nil
	}
	name, err := s.exportedName(target, shards)
	if err != nil {
		return false, err
	}
	var manifest store.Manifest
	if local, err := s.files.Fetch(ctx, name+"/"+exportedManifest); err == nil {
		manifest, _ = store.ReadManifest(local) // Without it, the weights are converted.
	}
	for file, want := range manifest {
		if info, err := s.files.Stat(ctx, name+"/"+file+exportedSuffix); err != nil || info.Size != want.Size {
			return false, nil //nolint:nilerr // The weights are converted instead.
		}
	}
	for file := range manifest {
		if err := s.copy(ctx, name+"/"+file+exportedSuffix, filepath.Join(dir, file)); err != nil {
			return false, err
		}
	}
	// A conversion writes over the same files.
	return len(manifest) > 0 && manifest.Matches(dir), nil
}

func (s *source) copy(ctx context.Context, name, to string) error {
	from, err := s.files.Fetch(ctx, name)
	if err != nil {
		return err
	}
	return store.CopyFile(to, from)
}
