package huggingface

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/tokenizer"
	"github.com/ortserve/ortserve/runtimes/internal/weights"
)

const (
	configFile           = "config.json"
	generationConfigFile = "generation_config.json"
	weightsFile          = "model.safetensors"
	weightsIndexFile     = weightsFile + ".index.json"
)

// source is a model's small files, read and checked. Its weights are not
// fetched until a graph has to be built.
type source struct {
	files runtimes.Files
	// names are all of the model's files, and used are those that were read.
	names, used []string

	configText       string
	config           map[string]any
	generationConfig map[string]any
	pipeline         pipeline
	tokenizer        *tokenizer.Tokenizer
	shards           []shard
}

type shard struct {
	name string
	runtimes.FileInfo
}

func readSource(ctx context.Context, spec runtimes.Spec) (_ *source, err error) {
	s := &source{files: spec.Files}
	if s.names, err = s.files.List(ctx); err != nil {
		return nil, err
	}
	if s.config, s.configText, err = s.readObject(ctx, configFile); err != nil {
		return nil, err
	}
	if s.pipeline, err = choosePipeline(ctx, s, spec.Task); err != nil {
		return nil, err
	}
	if _, isPrebuilt := s.pipeline.(prebuilt); !isPrebuilt {
		if err := s.findShards(ctx); err != nil {
			return nil, err
		}
	}
	if slices.Contains(s.names, generationConfigFile) {
		if s.generationConfig, _, err = s.readObject(ctx, generationConfigFile); err != nil {
			return nil, err
		}
	}
	s.tokenizer, err = tokenizer.Load(func(name string) ([]byte, error) { return s.read(ctx, name) })
	return s, err
}

func (s *source) read(ctx context.Context, name string) ([]byte, error) {
	if !slices.Contains(s.names, name) {
		return nil, fmt.Errorf("%s has no %s: %w", s.files, name, fs.ErrNotExist)
	}
	local, err := s.files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	s.used = append(s.used, name)
	return os.ReadFile(local)
}

func (s *source) readObject(ctx context.Context, name string) (object map[string]any, text string, err error) {
	data, err := s.read(ctx, name)
	if err != nil {
		return nil, "", err
	}
	if object, err = parseObject(string(data)); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	return object, string(data), nil
}

func (s *source) findShards(ctx context.Context) error {
	names, err := s.shardNames(ctx)
	if err != nil {
		return err
	}
	var missing []string
	for _, name := range names {
		info, err := s.files.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
		} else if err != nil {
			return err
		}
		s.shards = append(s.shards, shard{name, info})
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s lacks the weight files %q; copy or download them", s.files, missing)
	}
	return nil
}

func (s *source) shardNames(ctx context.Context) ([]string, error) {
	if slices.Contains(s.names, weightsFile) {
		return []string{weightsFile}, nil
	}
	if !slices.Contains(s.names, weightsIndexFile) {
		return nil, s.noWeightsError()
	}
	index, _, err := s.readObject(ctx, weightsIndexFile)
	if err != nil {
		return nil, err
	}
	weightMap, _ := index["weight_map"].(map[string]any)
	names := map[string]bool{}
	for _, name := range weightMap {
		names[fmt.Sprint(name)] = true
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no weight_map; copy or download it again", weightsIndexFile)
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (s *source) noWeightsError() error {
	for _, name := range s.names {
		switch path.Ext(name) {
		case ".safetensors":
			return fmt.Errorf("%s has %s, but neither %s nor %s; add the index, or rename a single file",
				s.files, name, weightsFile, weightsIndexFile)
		case ".bin", ".gguf", ".h5", ".msgpack", ".pt", ".pth":
			return fmt.Errorf("%s has %s, but no %s; save the model with save_pretrained(safe_serialization=True)",
				s.files, name, weightsFile)
		}
	}
	return fmt.Errorf("%s has no weights: it needs %s, or %s and its shards", s.files, weightsFile, weightsIndexFile)
}

// fetchShards downloads the weights, if they are not on disk yet.
func (s *source) fetchShards(ctx context.Context) ([]weights.File, error) {
	var files []weights.File
	for _, shard := range s.shards {
		local, err := s.files.Fetch(ctx, shard.name)
		if err != nil {
			return nil, err
		}
		files = append(files, weights.File{Name: shard.name, Path: local})
	}
	return files, nil
}

// elements estimates the number of weights without fetching them.
func (s *source) elements() int64 {
	var bytes int64
	for _, shard := range s.shards {
		bytes += shard.Size
	}
	for _, key := range []string{"dtype", "torch_dtype"} {
		if s.config[key] == "float16" || s.config[key] == "bfloat16" {
			return bytes / 2
		}
	}
	return bytes / 4
}
