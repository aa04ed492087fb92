package huggingface

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/store"
	"github.com/ortserve/ortserve/runtimes/internal/weights"
)

// An exported folder is the model as it came, and beside it the converted
// graph. The graph's folder is named by its key, so one that is stale, because the
// builder or the weights have changed, is passed over and built again.
const exportedPrefix = "ortserve-"

// exportedSuffix keeps the folder from looking like an .onnx export by some
// other tool.
const exportedSuffix = ".cached"

// exportedSizes lists the graph's files, so that a folder whose copy was cut off
// does not fill the cache with half a graph.
const exportedSizes = "sizes.json"

// exportedName depends on the weights' content, since copying a folder changes
// every other identity that its files have.
func (s *source) exportedName(target graph.Target, shards []weights.File) (string, error) {
	var checksums []string
	for _, shard := range shards {
		file, err := os.Open(shard.Path)
		if err != nil {
			return "", err
		}
		checksum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		size, err := io.Copy(checksum, file)
		file.Close()
		if err != nil {
			return "", err
		}
		checksums = append(checksums, fmt.Sprint(size, checksum.Sum32()))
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
	graphFiles, err := converted.Files()
	if err != nil {
		return err
	}
	// The folder's name appears only once it is whole.
	partial := filepath.Join(outputDir, name+".partial")
	for file := range graphFiles {
		if err := store.CopyFile(filepath.Join(partial, file+exportedSuffix), filepath.Join(converted.Dir, file)); err != nil {
			return err
		}
	}
	sizes, err := json.Marshal(graphFiles)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(partial, exportedSizes), sizes, 0o666); err != nil {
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
	var sizes map[string]int64
	if local, err := s.files.Fetch(ctx, name+"/"+exportedSizes); err == nil {
		data, _ := os.ReadFile(local)
		_ = json.Unmarshal(data, &sizes) // Without them, the weights are converted.
	}
	for file, size := range sizes {
		if info, err := s.files.Stat(ctx, name+"/"+file+exportedSuffix); err != nil || info.Size != size || !filepath.IsLocal(file) {
			return false, nil //nolint:nilerr // The weights are converted instead.
		}
	}
	for file := range sizes {
		if err := s.copy(ctx, name+"/"+file+exportedSuffix, filepath.Join(dir, file)); err != nil {
			return false, err
		}
	}
	return len(sizes) > 0, nil
}

func (s *source) copy(ctx context.Context, name, to string) error {
	from, err := s.files.Fetch(ctx, name)
	if err != nil {
		return err
	}
	return store.CopyFile(to, from)
}
