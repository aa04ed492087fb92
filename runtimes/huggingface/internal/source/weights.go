package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/dequantize"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// Shard is one file of the weights.
type Shard struct {
	Name string
	runtimes.FileInfo
}

// FindShards checks that the weights are there, without fetching them.
func (s *Model) FindShards(ctx context.Context) error {
	names, err := s.shardNames(ctx)
	if err != nil {
		return err
	}
	if s.Adapter != nil {
		names = append(names, s.Adapter.weightsFile)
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

var errOnlyExport = errors.New("has no weights, but has an ONNX export")

// RequireShards is [Model.FindShards] for a pipeline that runs no ONNX export, and refuses one with that advice.
func (s *Model) RequireShards(ctx context.Context, advice error) error {
	if s.Settings.File != "" {
		return fmt.Errorf("parameters.extra.file: %w", advice)
	}
	err := s.FindShards(ctx)
	if errors.Is(err, errOnlyExport) {
		return fmt.Errorf("%s has no weights, and %w", s.Files, advice)
	}
	return err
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
			return fmt.Errorf("%s %w%s", s.Files, errOnlyExport, s.ExportHint())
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

func (s *Model) openWeights(files []weights.File) (*weights.Checkpoint, error) {
	format, err := dequantize.Read(s.Config)
	if err != nil {
		return nil, err
	}
	checkpoint, err := weights.Open(files)
	if err != nil || format == nil {
		return checkpoint, err
	}
	if s.Config["model_type"] == "gpt2" {
		// Its matrices are stored transposed, and the tools differ in whether they keep that.
		err = fmt.Errorf("%s: a quantized GPT-2 is not supported; %s", dequantize.Key, dequantize.WayForward)
	} else {
		err = format.Apply(checkpoint, s.StoredType())
	}
	if err != nil {
		return nil, errors.Join(err, checkpoint.Close())
	}
	return checkpoint, nil
}

// Elements estimates the number of weights without fetching them.
func (s *Model) Elements() int64 { return s.FloatBytes() / s.floatWidth() }

func (s *Model) floatWidth() int64 {
	if stored := s.StoredType(); stored == "float16" || stored == "bfloat16" {
		return 2
	}
	return 4
}

// FloatBytes is the size of the checkpoint's files, or an estimate of it once they are dequantized.
func (s *Model) FloatBytes() int64 {
	bytes := s.ShardBytes()
	format, _ := dequantize.Read(s.Config)
	if format == nil {
		return bytes
	}
	// The vocabulary's tables are left as they were.
	tables := int64(s.Number(0, "vocab_size")) * int64(s.Number(0, "hidden_size")) * s.floatWidth()
	if s.Config["tie_word_embeddings"] == false {
		tables *= 2
	}
	tables = min(max(tables+s.PerLayerElements()*s.floatWidth(), 0), bytes)
	return tables + (bytes-tables)*8*s.floatWidth()/int64(format.Bits)
}

// PerLayerElements counts the weights of Gemma 4's tables for each layer. They are half of its smaller models, and never become integers.
func (s *Model) PerLayerElements() int64 {
	elements := s.Number(0, "vocab_size_per_layer_input") * s.Number(0, "num_hidden_layers") * s.Number(0, "hidden_size_per_layer_input")
	return min(max(int64(elements), 0), s.ShardBytes()/s.floatWidth())
}

// ShardBytes is the size of the checkpoint's files.
func (s *Model) ShardBytes() (bytes int64) {
	for _, shard := range s.Shards {
		bytes += shard.Size
	}
	return bytes
}

// StoredType is torch's name for the type that config.json says the weights have.
func (s *Model) StoredType() string {
	current, _ := s.option("dtype").(string)
	older, _ := s.option("torch_dtype").(string)
	return cmp.Or(current, older)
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

// ExportHint ends an error with the way to run an ONNX export.
func (s *Model) ExportHint() string {
	if i := slices.IndexFunc(s.Names, func(name string) bool { return strings.HasSuffix(name, ".onnx") }); i >= 0 {
		return fmt.Sprintf(": to use one such as %s, name it in parameters.extra.file", s.Names[i])
	}
	return ", which `optimum-cli export onnx` writes"
}
