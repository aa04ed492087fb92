// Package source reads a model's settings and files, and what they declare.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	ConfigFile           = "config.json"
	GenerationConfigFile = "generation_config.json"
	WeightsFile          = "model.safetensors"
	weightsIndexFile     = WeightsFile + indexSuffix
	TorchFile            = "pytorch_model.bin"
	indexSuffix          = ".index.json"
	ModulesFile          = "modules.json"
	adapterConfigFile    = "adapter_config.json"
)

// Model is a model's small files, read and checked. Its weights are not
// fetched until a graph has to be built.
type Model struct {
	Spec runtimes.Spec
	// Files are those of Spec, with a borrowed tokenizer's among them.
	Files    runtimes.Files
	Settings Settings
	// Names are all of the model's files, and used are those that were read.
	Names, used []string

	ConfigText string
	Config     map[string]any
	// misread is why an export of this configuration would be wrong.
	misread error

	// [Model.ReadText] sets these.
	GenerationConfig map[string]any
	Tokenizer        *tokenizer.Tokenizer
	Chat             *chat.Templates

	// [Model.FindShards] sets these.
	Shards []Shard

	// Of model_kwargs, GenerationKwargs are defaults, addedKwargs are new to
	// config, and unusedKwargs have no effect.
	GenerationKwargs          map[string]any
	addedKwargs, unusedKwargs []string
}

// Shard is one file of the weights.
type Shard struct {
	Name string
	runtimes.FileInfo
}

// Open reads the settings and config.json, which are enough to choose a pipeline.
func Open(ctx context.Context, spec runtimes.Spec, options Options) (*Model, error) {
	settings, err := readSettings(spec, options)
	if err != nil {
		return nil, err
	}
	s := &Model{Spec: spec, Files: spec.Files, Settings: settings}
	if spec.Tokenizer != nil {
		s.Files = withTokenizer{spec.Files, spec.Tokenizer}
	}
	if s.Names, err = s.Files.List(ctx); err != nil {
		return nil, err
	}
	if slices.Contains(s.Names, adapterConfigFile) {
		return nil, fmt.Errorf("%s has a PEFT adapter (%s), which transformers would apply and ortserve cannot; "+
			"merge it with merge_and_unload() and save the result to a new folder, or remove that file to serve the weights as they are",
			s.Files, adapterConfigFile)
	}
	if s.Config, s.ConfigText, err = s.readObject(ctx, ConfigFile); err != nil {
		return nil, err
	}
	// An export is as it was made, whatever model_kwargs says.
	s.misread = arch.CheckExport(s.Config)
	s.exposeTheta(settings.modelKwargs)
	s.applyKwargs(settings.modelKwargs)
	return s, CheckListed(cmp.Or(spec.Tokenizer, spec.Files), "tokenizer_config.json")
}

// CheckExport refuses a configuration that the model's exporter has misread.
func (s *Model) CheckExport() error {
	if s.misread != nil {
		return fmt.Errorf("%s: %w", ConfigFile, s.misread)
	}
	return nil
}

// ReadText reads the tokenizer, the chat templates and the defaults of generation.
func (s *Model) ReadText(ctx context.Context) (err error) {
	if s.GenerationConfig, err = s.ReadOptionalObject(ctx, GenerationConfigFile); err != nil {
		return err
	}
	if s.Tokenizer, err = s.loadTokenizer(ctx, s.Spec.Tokenizer); err != nil {
		return err
	}
	s.Chat, err = chat.Load(s.Names, func(name string) ([]byte, error) { return s.Read(ctx, name) }, s.Tokenizer.SpecialTokens(), s.Tokenizer.Controls)
	return err
}

// exposeTheta moves rope_theta to where transformers 4 kept it, so that these
// model_kwargs mean the same whichever version saved the model.
func (s *Model) exposeTheta(kwargs map[string]any) {
	rope, _ := s.Config["rope_parameters"].(map[string]any)
	if theta := rope["rope_theta"]; theta != nil && (kwargs["rope_theta"] != nil || kwargs["rope_scaling"] != nil) {
		s.Config["rope_theta"] = theta
		delete(rope, "rope_theta")
	}
}

// Use returns a file's path on disk, and has [Model.CopyUsed] copy it.
func (s *Model) Use(ctx context.Context, name string) (string, error) {
	if !slices.Contains(s.Names, name) {
		return "", fmt.Errorf("%s has no %s: %w", s.Files, name, fs.ErrNotExist)
	}
	if !slices.Contains(s.used, name) {
		s.used = append(s.used, name)
	}
	return s.Files.Fetch(ctx, name)
}

// CopyUsed writes the files that were read, and some more, to dir.
func (s *Model) CopyUsed(ctx context.Context, dir string, more ...string) error {
	// config.json, read first and written last, is what makes the folder a model.
	for _, name := range slices.Backward(slices.Concat(s.used, more)) {
		if err := store.Copy(ctx, filepath.Join(dir, name), s.Files, name); err != nil {
			return err
		}
	}
	return nil
}

// Read is a small file's content.
func (s *Model) Read(ctx context.Context, name string) ([]byte, error) {
	local, err := s.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	if !isConfiguration(name) {
		return os.ReadFile(local)
	}
	data, err := readConfigFile(local)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// isConfiguration leaves out the tokenizer's files, which may be far larger.
func isConfiguration(name string) bool {
	name = path.Base(name)
	return name == ModulesFile || path.Ext(name) == ".json" && strings.Contains(name, "config") && !strings.HasPrefix(name, "tokenizer")
}

func (s *Model) readObject(ctx context.Context, name string) (object map[string]any, text string, err error) {
	data, err := s.Read(ctx, name)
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

func (s *Model) FindShards(ctx context.Context) error {
	names, err := s.shardNames(ctx)
	if err != nil {
		return err
	}
	var missing []string
	for _, name := range names {
		info, err := s.Files.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
		} else if err != nil {
			return err
		}
		s.Shards = append(s.Shards, Shard{name, info})
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s lacks the weight files %q; copy or download them", s.Files, missing)
	}
	return nil
}

// shardNames prefers safetensors, and one file to an index, as transformers does.
func (s *Model) shardNames(ctx context.Context) ([]string, error) {
	if chosen := s.Config["transformers_weights"]; chosen != nil {
		switch name, _ := chosen.(string); {
		case !fs.ValidPath(name):
		case strings.HasSuffix(name, ".safetensors"):
			return []string{name}, nil
		case strings.HasSuffix(name, ".safetensors"+indexSuffix):
			return s.readIndex(ctx, name)
		}
		return nil, fmt.Errorf("%s: transformers_weights must name a safetensors file or index among the model's files", ConfigFile)
	}
	for _, name := range []string{WeightsFile, TorchFile} {
		if slices.Contains(s.Names, name) {
			return []string{name}, nil
		}
		if slices.Contains(s.Names, name+indexSuffix) {
			return s.readIndex(ctx, name+indexSuffix)
		}
	}
	return nil, s.noWeightsError()
}

func (s *Model) readIndex(ctx context.Context, indexFile string) ([]string, error) {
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

func (s *Model) noWeightsError() error {
	for _, name := range s.Names {
		switch path.Ext(name) {
		case ".safetensors":
			return fmt.Errorf("%s has %s, but neither %s nor %s; add the index, or rename a single file",
				s.Files, name, WeightsFile, weightsIndexFile)
		case ".bin", ".gguf", ".h5", ".msgpack", ".pt", ".pth":
			return fmt.Errorf("%s has %s, but neither %s nor %s, nor an index of their shards; "+
				"save the model with save_pretrained(safe_serialization=True)", s.Files, name, WeightsFile, TorchFile)
		case ".onnx":
			return fmt.Errorf("%s has no weights, but has an ONNX export%s", s.Files, s.ExportHint())
		}
	}
	return fmt.Errorf("%s has no weights: it needs %s or %s, or an index and its shards", s.Files, WeightsFile, TorchFile)
}

// FetchShards downloads the weights, if they are not on disk yet.
func (s *Model) FetchShards(ctx context.Context) ([]weights.File, error) {
	var files []weights.File
	for _, shard := range s.Shards {
		local, err := s.Files.Fetch(ctx, shard.Name)
		if err != nil {
			return nil, err
		}
		files = append(files, weights.File{Name: shard.Name, Path: local})
	}
	return files, nil
}

// Elements estimates the number of weights without fetching them.
func (s *Model) Elements() int64 {
	var bytes int64
	for _, shard := range s.Shards {
		bytes += shard.Size
	}
	if stored := s.StoredType(); stored == "float16" || stored == "bfloat16" {
		return bytes / 2
	}
	return bytes / 4
}

// StoredType is torch's name for the type that config.json says the weights have.
func (s *Model) StoredType() string {
	current, _ := s.Config["dtype"].(string)
	older, _ := s.Config["torch_dtype"].(string)
	return cmp.Or(current, older)
}

// Number is the first of these options that config.json has as a whole number.
func (s *Model) Number(fallback int, keys ...string) int {
	for _, key := range keys {
		if value, ok := s.Config[key].(int64); ok {
			return int(value)
		}
	}
	return fallback
}

func (s *Model) ReadOptionalObject(ctx context.Context, name string) (map[string]any, error) {
	if !slices.Contains(s.Names, name) {
		return nil, nil
	}
	object, _, err := s.readObject(ctx, name)
	return object, err
}

// TakesExport says whether a model that has an export runs from it. unbuilt is
// why we cannot build its graph, if we cannot.
func (s *Model) TakesExport(ctx context.Context, unbuilt error) bool {
	if unbuilt != nil || s.Settings.prefersExport || s.Settings.File != "" {
		return true
	}
	_, noWeights := s.shardNames(ctx)
	return noWeights != nil
}

func (s *Model) ExportHint() string {
	if i := slices.IndexFunc(s.Names, func(name string) bool { return strings.HasSuffix(name, ".onnx") }); i >= 0 {
		return fmt.Sprintf(": to use one such as %s, name it in parameters.extra.file", s.Names[i])
	}
	return ", which `optimum-cli export onnx` writes"
}
