// Package source reads a model's settings and files, and what they declare.
package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// The usual names of a model's files.
const (
	ConfigFile           = "config.json"
	GenerationConfigFile = "generation_config.json"
	WeightsFile          = "model.safetensors"
	weightsIndexFile     = WeightsFile + indexSuffix
	TorchFile            = "pytorch_model.bin"
	indexSuffix          = ".index.json"
	ModulesFile          = "modules.json"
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

	// Adapter is nil unless Files are an adapter's, over those of its base.
	Adapter *Adapter

	ConfigText string
	Config     map[string]any
	// misread is why an export of this configuration would be wrong.
	misread error

	// [Model.ReadText] sets these.
	GenerationConfig map[string]any
	Tokenizer        *tokenizer.Tokenizer
	Chat             *chat.Templates
	// TokenizerHash covers all that the tokenizer was made from.
	TokenizerHash uint64

	// [Model.FindShards] sets these.
	Shards []Shard

	// Of model_kwargs, GenerationKwargs are defaults, addedKwargs are new to
	// config, and unusedKwargs have no effect.
	GenerationKwargs          map[string]any
	addedKwargs, unusedKwargs []string
	// LowerCase, unless nil, replaces do_lower_case when the tokenizer is read.
	LowerCase *bool
}

// Open reads the settings and config.json, which are enough to choose a pipeline.
func Open(ctx context.Context, spec runtimes.Spec, options Options) (*Model, error) {
	var adapter *Adapter
	if spec.Base != nil {
		var err error
		if adapter, spec, err = openAdapter(ctx, spec); err != nil {
			return nil, err
		}
	}
	settings, err := readSettings(spec, options)
	if err != nil {
		return nil, err
	}
	s := &Model{Spec: spec, Files: spec.Files, Settings: settings, Adapter: adapter}
	if spec.Tokenizer != nil {
		s.Files = withTokenizer{spec.Files, spec.Tokenizer}
	}
	if s.Names, err = s.Files.List(ctx); err != nil {
		return nil, err
	}
	if adapter == nil && slices.Contains(s.Names, runtimes.AdapterConfig) {
		return nil, fmt.Errorf("%s has a PEFT adapter (%s) beside a whole model, which may or may not have it merged in; "+
			"move the adapter's files to a folder of their own, or remove that file to serve the weights as they are",
			s.Files, runtimes.AdapterConfig)
	}
	if s.Config, s.ConfigText, err = s.readObject(ctx, ConfigFile); err != nil {
		return nil, err
	}
	// An export is as it was made, whatever model_kwargs says.
	s.misread = arch.CheckExport(s.Config)
	s.takeAdaptersClass()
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

// ReadText reads the tokenizer, the chat templates and the defaults of generation, unless it has already.
func (s *Model) ReadText(ctx context.Context) (err error) {
	if s.Chat != nil {
		return nil
	}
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

// Number is the first of these options that config.json has as a whole number.
func (s *Model) Number(fallback int, keys ...string) int {
	for _, key := range keys {
		if value, ok := s.option(key).(int64); ok {
			return int(value)
		}
	}
	return fallback
}

// option is config.json's own, or else that of the text model which it wraps.
func (s *Model) option(key string) any {
	if value := s.Config[key]; value != nil {
		return value
	}
	text, _ := s.Config["text_config"].(map[string]any)
	return text[key]
}

// Experts counts those of each of the model's mixtures. It is 0 for a dense model.
func (s *Model) Experts() int {
	if s.option("enable_moe_block") == false {
		return 0
	}
	return s.Number(0, "num_local_experts", "num_experts")
}

// ReadOptionalObject is nil for a JSON file that the model lacks.
func (s *Model) ReadOptionalObject(ctx context.Context, name string) (map[string]any, error) {
	if !slices.Contains(s.Names, name) {
		return nil, nil
	}
	object, _, err := s.readObject(ctx, name)
	return object, err
}
