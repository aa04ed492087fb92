package generate

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/imported"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/exported"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

const (
	// unstatedContext is for a model whose positions have no limit, such as BLOOM.
	unstatedContext = 4096
	// firstRunTokens bounds the logits of an export that returns them for every
	// token of a prompt, and cannot take that prompt in chunks.
	firstRunTokens = 1024
	// exportBlockSize is the unit in which an export's cache is charged.
	exportBlockSize = 32
)

// exportedGeneration generates with an export's graphs in place of ours.
type exportedGeneration struct {
	Pipeline
	layout exported.Layout
}

// describeExport has no vocabulary, which only a run of the graph can tell.
func describeExport(s *source.Model, hasEncoder bool) *arch.Model {
	positions := max(s.Number(0, "max_position_embeddings", "n_positions", "max_seq_len", "max_sequence_length"), 0)
	model := &arch.Model{RelativePositions: hasEncoder && s.Config["max_position_embeddings"] == nil}
	if model.Shape.Context = cmp.Or(positions, unstatedContext); model.RelativePositions {
		model.Shape.Context = unstatedContext
	}
	if hasEncoder {
		model.Shape.SourceContext = model.Shape.Context
	}
	return model
}

func (p exportedGeneration) Load(ctx context.Context, l *pipeline.Loader) (runtimes.Model, error) {
	graphs := map[string]*exported.Graph{}
	for _, name := range p.layout.Files() {
		var err error
		if graphs[name], err = openExported(ctx, l, name); err != nil {
			return nil, err
		}
		debug.FreeOSMemory()
	}
	heads := l.Source.Number(1, "num_attention_heads", "n_head")
	model, err := exported.New(graphs[p.layout.Encoder], graphs[p.layout.First], graphs[p.layout.Later], heads)
	if err != nil {
		return nil, err
	}
	l.Logger.Info("running the model's own ONNX export, one sequence at a time", "files", p.layout.Files())
	if !model.HasCache() {
		l.Logger.Warn("the export has no cache, so each token reads the whole text again; export the model for a task that ends in -with-past")
	}
	p.Shape.Vocabulary = model.Vocabulary

	// The cache comes back from the device after each run.
	onHost := *l
	onHost.Budget = (*memory.Budget)(l.Host.Memory)
	return p.serve(ctx, &onHost, func(options *engine.Options) (engine.Model, error) {
		options.Unpaged, options.BlockSize, options.TokenBytes = true, exportBlockSize, model.TokenBytes
		if !model.ReadsChunks {
			options.PrefillTokens = firstRunTokens
		}
		return model, nil
	})
}

// openExported charges each part of a graph before it downloads that part.
func openExported(ctx context.Context, l *pipeline.Loader, name string) (*exported.Graph, error) {
	charge := func(bytes int64) error {
		if err := l.Budget.Reserve(ctx, bytes); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
		l.WeightBytes += bytes
		l.OnClose(func() error { l.Budget.Release(bytes); return nil })
		return nil
	}
	size, err := imported.Size(ctx, l.Source.Files, name)
	if err == nil {
		err = charge(size)
	}
	if err != nil {
		return nil, err
	}
	// While it loads, the graph is in memory as a file too.
	if err := l.Host.Memory.Reserve(ctx, size); err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	defer l.Host.Memory.Release(size)
	file, err := imported.Read(ctx, l.Source.Files, name)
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
	release, err := file.KeepExternal(ctx, l.Store)
	if err != nil {
		return nil, err
	}
	l.OnClose(func() error { release(); return nil })
	if graph.Session, err = ort.OpenFile(file.Graph, l.SessionOptions(), l.Logger); err != nil {
		return nil, err
	}
	l.OnClose(graph.Session.Close)
	return graph, nil
}

func (p exportedGeneration) Prepare(ctx context.Context, host runtimes.Host, s *source.Model, outputDir string) error {
	var names []string
	for _, name := range p.layout.Files() {
		if _, err := imported.Size(ctx, s.Files, name); err != nil {
			return err
		}
		file, err := imported.Read(ctx, s.Files, name)
		if err != nil {
			return err
		}
		release, err := file.KeepExternal(ctx, store.New(host.CacheDir, host.MaxCacheBytes))
		if err != nil {
			return err
		}
		release()
		names = append(names, name)
		for _, external := range file.External {
			names = append(names, external.Name)
		}
	}
	if outputDir == "" {
		return nil
	}
	return s.CopyUsed(ctx, outputDir, names...)
}
