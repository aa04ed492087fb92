package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/exported"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxfile"
)

const (
	// unstatedContext is for a model whose positions have no limit, such as BLOOM.
	unstatedContext = 4096
	// firstRunTokens bounds the logits of an export that returns them for every
	// token of a prompt, and cannot take that prompt in chunks.
	firstRunTokens = 1024
)

// exportedGeneration generates with an export's graphs in place of ours.
type exportedGeneration struct {
	generation
	layout exported.Layout
}

// takesExport says whether a model that has an export runs from it. unbuilt is
// why we cannot build its graph, if we cannot.
func (s *source) takesExport(ctx context.Context, unbuilt error) bool {
	if unbuilt != nil || s.settings.prefersExport || s.settings.file != "" {
		return true
	}
	_, noWeights := s.shardNames(ctx)
	return noWeights != nil
}

// chooseGeneration builds the graph where it can, and otherwise takes an export.
func chooseGeneration(ctx context.Context, s *source, task string) (pipeline, error) {
	built, unbuilt := arch.Read(s.config)
	hasEncoder := s.config["is_encoder_decoder"] == true || unbuilt == nil && built.Shape.SourceContext > 0
	switch layout, err := exported.Find(s.names, s.settings.file, hasEncoder); {
	case errors.Is(err, exported.ErrNoExport) && unbuilt != nil:
		return nil, fmt.Errorf("%s: %w; a model that ortserve does not build can run from an ONNX export%s", configFile, unbuilt, s.exportHint())
	case errors.Is(err, exported.ErrNoExport), !s.takesExport(ctx, unbuilt):
		return newGeneration(s, built, task)
	case err != nil:
		return nil, err
	default:
		p, err := newGeneration(s, s.describeExport(hasEncoder), task)
		return exportedGeneration{p, layout}, err
	}
}

func (s *source) exportHint() string {
	if i := slices.IndexFunc(s.names, func(name string) bool { return strings.HasSuffix(name, ".onnx") }); i >= 0 {
		return fmt.Sprintf(": to use one such as %s, name it in parameters.extra.file", s.names[i])
	}
	return ", which `optimum-cli export onnx` writes"
}

// describeExport has no vocabulary, which only a run of the graph can tell.
func (s *source) describeExport(hasEncoder bool) *arch.Model {
	positions := max(s.number(0, "max_position_embeddings", "n_positions", "max_seq_len", "max_sequence_length"), 0)
	model := &arch.Model{RelativePositions: hasEncoder && s.config["max_position_embeddings"] == nil}
	if model.Shape.Context = cmp.Or(positions, unstatedContext); model.RelativePositions {
		model.Shape.Context = unstatedContext
	}
	if hasEncoder {
		model.Shape.SourceContext = model.Shape.Context
	}
	return model
}

func (p exportedGeneration) load(ctx context.Context, l *loader) (runtimes.Model, error) {
	graphs := map[string]*exported.Graph{}
	for _, name := range p.layout.Files() {
		var err error
		if graphs[name], err = l.openExported(ctx, name); err != nil {
			return nil, err
		}
		debug.FreeOSMemory()
	}
	heads := l.source.number(1, "num_attention_heads", "n_head")
	model, err := exported.New(graphs[p.layout.Encoder], graphs[p.layout.First], graphs[p.layout.Later], heads)
	if err != nil {
		return nil, err
	}
	l.logger.Info("running the model's own ONNX export, one sequence at a time", "files", p.layout.Files())
	if !model.HasCache() {
		l.logger.Warn("the export has no cache, so each token reads the whole text again; export the model for a task that ends in -with-past")
	}
	p.Shape.Vocabulary = model.Vocabulary

	// The cache comes back from the device after each run.
	onHost := *l
	onHost.budget = (*memory.Budget)(l.host.Memory)
	return p.serve(ctx, &onHost, func(options *engine.Options) (engine.Model, error) {
		if options.TokenBytes = model.TokenBytes; !model.ReadsChunks {
			options.PrefillTokens = firstRunTokens
		}
		return model, nil
	})
}

// openExported charges each part of a graph before it downloads that part.
func (l *loader) openExported(ctx context.Context, name string) (*exported.Graph, error) {
	charge := func(bytes int64) error {
		if err := l.budget.Reserve(ctx, bytes); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
		l.onClose(func() error { l.budget.Release(bytes); return nil })
		return nil
	}
	size, err := onnxfile.Size(ctx, l.source.files, name)
	if err == nil {
		err = charge(size)
	}
	if err != nil {
		return nil, err
	}
	// While it loads, the graph is in memory as a file too.
	if err := l.host.Memory.Reserve(ctx, size); err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	defer l.host.Memory.Release(size)
	file, err := onnxfile.Read(ctx, l.source.files, name)
	if err != nil {
		return nil, err
	}
	graph, err := exported.Describe(name, file.Model)
	if err == nil {
		err = charge(file.ExternalBytes())
	}
	if err != nil {
		return nil, err
	}
	weights, err := file.KeepExternal(ctx, l.store)
	if err != nil {
		return nil, err
	}
	if weights != nil {
		l.onClose(func() error { weights.Release(); return nil })
	}
	if graph.Session, err = file.Open(weights, l.sessionOptions(), l.logger); err != nil {
		return nil, err
	}
	l.onClose(graph.Session.Close)
	return graph, nil
}

func (p exportedGeneration) prepare(ctx context.Context, host runtimes.Host, s *source, outputDir string) error {
	names := slices.Clone(s.used)
	for _, name := range p.layout.Files() {
		if _, err := onnxfile.Size(ctx, s.files, name); err != nil {
			return err
		}
		file, err := onnxfile.Read(ctx, s.files, name)
		if err != nil {
			return err
		}
		if weights, err := file.KeepExternal(ctx, store.New(host.CacheDir, host.MaxCacheBytes)); err != nil {
			return err
		} else if weights != nil {
			weights.Release()
		}
		names = append(append(names, name), file.ExternalNames()...)
	}
	if outputDir == "" {
		return nil
	}
	// config.json, read first and written last, is what makes the folder a model.
	for _, name := range slices.Backward(names) {
		if err := s.copy(ctx, name, filepath.Join(outputDir, name)); err != nil {
			return err
		}
	}
	return nil
}
