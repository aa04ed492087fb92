package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/setting"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	configFile           = "config.json"
	generationConfigFile = "generation_config.json"
	weightsFile          = "model.safetensors"
	weightsIndexFile     = weightsFile + indexSuffix
	torchFile            = "pytorch_model.bin"
	indexSuffix          = ".index.json"
	adapterConfigFile    = "adapter_config.json"
)

// source is a model's small files, read and checked. Its weights are not
// fetched until a graph has to be built.
type source struct {
	files    runtimes.Files
	settings settings
	// device is as the settings name it.
	device string
	// names are all of the model's files, and used are those that were read.
	names, used []string

	configText       string
	config           map[string]any
	generationConfig map[string]any
	pipeline         pipeline
	tokenizer        *tokenizer.Tokenizer
	chat             *chat.Templates
	shards           []shard

	// Of model_kwargs, generationKwargs are defaults, addedKwargs are new to
	// config, and unusedKwargs have no effect.
	generationKwargs          map[string]any
	addedKwargs, unusedKwargs []string
}

type shard struct {
	name string
	runtimes.FileInfo
}

func readSource(ctx context.Context, spec runtimes.Spec, settings settings) (_ *source, err error) {
	s := &source{files: spec.Files, settings: settings, device: spec.Device}
	if spec.Tokenizer != nil {
		s.files = withTokenizer{spec.Files, spec.Tokenizer}
	}
	if s.names, err = s.files.List(ctx); err != nil {
		return nil, err
	}
	if slices.Contains(s.names, adapterConfigFile) {
		return nil, fmt.Errorf("%s has a PEFT adapter (%s), which transformers would apply and ortserve cannot; "+
			"merge it with merge_and_unload() and save the result to a new folder, or remove that file to serve the weights as they are",
			s.files, adapterConfigFile)
	}
	if s.config, s.configText, err = s.readObject(ctx, configFile); err != nil {
		return nil, err
	}
	// An export is as it was made, whatever model_kwargs says.
	misread := arch.CheckExport(s.config)
	s.exposeTheta(settings.modelKwargs)
	s.applyKwargs(settings.modelKwargs)
	if err := s.checkListed(spec); err != nil {
		return nil, err
	}
	if s.pipeline, err = choosePipeline(ctx, s, spec.Task); err != nil {
		return nil, err
	}
	if _, isPrebuilt := s.pipeline.(prebuilt); !isPrebuilt {
		if err := s.findShards(ctx); err != nil {
			return nil, err
		}
	} else if misread != nil {
		return nil, fmt.Errorf("%s: %w", configFile, misread)
	}
	if slices.Contains(s.names, generationConfigFile) {
		if s.generationConfig, _, err = s.readObject(ctx, generationConfigFile); err != nil {
			return nil, err
		}
	}
	if s.tokenizer, err = s.loadTokenizer(ctx, spec.Tokenizer); err != nil {
		return nil, err
	}
	return s, s.readChatTemplates(ctx)
}

// exposeTheta moves rope_theta to where transformers 4 kept it, so that these
// model_kwargs mean the same whichever version saved the model.
func (s *source) exposeTheta(kwargs map[string]any) {
	rope, _ := s.config["rope_parameters"].(map[string]any)
	if theta := rope["rope_theta"]; theta != nil && (kwargs["rope_theta"] != nil || kwargs["rope_scaling"] != nil) {
		s.config["rope_theta"] = theta
		delete(rope, "rope_theta")
	}
}

func (s *source) read(ctx context.Context, name string) ([]byte, error) {
	if !slices.Contains(s.names, name) {
		return nil, fmt.Errorf("%s has no %s: %w", s.files, name, fs.ErrNotExist)
	}
	local, err := s.files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(s.used, name) {
		s.used = append(s.used, name)
	}
	if !isConfiguration(name) {
		return os.ReadFile(local)
	}
	data, err := setting.ReadJSON(local)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// isConfiguration leaves out the tokenizer's files, which may be far larger.
func isConfiguration(name string) bool {
	name = path.Base(name)
	return name == modulesFile || path.Ext(name) == ".json" && strings.Contains(name, "config") && !strings.HasPrefix(name, "tokenizer")
}

func (s *source) readObject(ctx context.Context, name string) (object map[string]any, text string, err error) {
	data, err := s.read(ctx, name)
	if err != nil {
		return nil, "", err
	}
	value, err := v2.ParseJSON(data)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	object, isObject := value.(map[string]any)
	if !isObject {
		return nil, "", fmt.Errorf("%s: the top level is not a JSON object", name)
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

// shardNames prefers safetensors, and one file to an index, as transformers does.
func (s *source) shardNames(ctx context.Context) ([]string, error) {
	if chosen := s.config["transformers_weights"]; chosen != nil {
		switch name, _ := chosen.(string); {
		case !fs.ValidPath(name):
		case strings.HasSuffix(name, ".safetensors"):
			return []string{name}, nil
		case strings.HasSuffix(name, ".safetensors"+indexSuffix):
			return s.readIndex(ctx, name)
		}
		return nil, fmt.Errorf("%s: transformers_weights must name a safetensors file or index among the model's files", configFile)
	}
	for _, name := range []string{weightsFile, torchFile} {
		if slices.Contains(s.names, name) {
			return []string{name}, nil
		}
		if slices.Contains(s.names, name+indexSuffix) {
			return s.readIndex(ctx, name+indexSuffix)
		}
	}
	return nil, s.noWeightsError()
}

func (s *source) readIndex(ctx context.Context, indexFile string) ([]string, error) {
	index, _, err := s.readObject(ctx, indexFile)
	if err != nil {
		return nil, err
	}
	weightMap, _ := index["weight_map"].(map[string]any)
	names := map[string]bool{}
	for _, name := range weightMap {
		names[fmt.Sprint(name)] = true
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no weight_map; copy or download it again", indexFile)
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
			return fmt.Errorf("%s has %s, but neither %s nor %s, nor an index of their shards; "+
				"save the model with save_pretrained(safe_serialization=True)", s.files, name, weightsFile, torchFile)
		case ".onnx":
			return fmt.Errorf("%s has no weights, but has an ONNX export%s", s.files, s.exportHint())
		}
	}
	return fmt.Errorf("%s has no weights: it needs %s or %s, or an index and its shards", s.files, weightsFile, torchFile)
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
	if stored := s.storedType(); stored == "float16" || stored == "bfloat16" {
		return bytes / 2
	}
	return bytes / 4
}

// storedType is torch's name for the type that config.json says the weights have.
func (s *source) storedType() string {
	current, _ := s.config["dtype"].(string)
	older, _ := s.config["torch_dtype"].(string)
	return cmp.Or(current, older)
}
