// Package convert turns a model's checkpoint into a graph in the cache.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// Builder writes the graph that a pipeline runs.
type Builder interface {
	// Variant tells apart the graphs that one checkpoint can give.
	Variant() string
	Generates() bool
	Convert(ctx context.Context, checkpoint *weights.Checkpoint, target graph.Target, dir string) error
	// Rehearse opens a converted graph and runs its passages through it.
	Rehearse(ctx context.Context, r Rehearsal) error
}

// Conversion is one model's graph for one target.
type Conversion struct {
	Source  *source.Model
	Builder Builder
	Target  graph.Target
	Store   *store.Store
	Logger  *slog.Logger
	// Threads run the model, if the conversion does.
	Threads int
}

// key digests all that a converted graph depends on.
func (c *Conversion) key(shardIdentities []string) string {
	parts := []string{arch.BuilderVersion, c.Builder.Variant(), fmt.Sprint(c.Target), c.Source.ConfigText}
	if adapter := c.Source.Adapter; adapter != nil {
		parts = append(parts, adapter.ConfigText)
	}
	if c.Calibrates() {
		parts = append(parts, fmt.Sprint(Rehearsal{Source: c.Source}.Passages(math.MaxInt, math.MaxInt)))
	}
	return store.Key(append(parts, shardIdentities...)...)
}

// GraphBytes estimates the size of a graph without fetching the weights.
func GraphBytes(s *source.Model, target graph.Target) int64 {
	if target.Bits > 0 {
		tables := s.PerLayerElements()
		return (s.Elements()-tables)*int64(target.Bits)/8 + 2*tables
	}
	if target.Kernels && target.Weights == 0 {
		return s.FloatBytes()
	}
	return s.Elements() * int64(cmp.Or(target.Weights, target.Float).Size())
}

// Graph returns the model's graph from the cache, building it first if need be.
func (c *Conversion) Graph(ctx context.Context) (*store.Entry, error) {
	peakBytes := GraphBytes(c.Source, c.Target)
	if c.Calibrates() {
		peakBytes = GraphBytes(c.Source, graph.Target{Bits: rehearsalBits})
	}
	entry, err := c.Store.Get(ctx, c.key(c.identities()), peakBytes, func(dir string) (store.Origin, error) {
		files, err := c.Source.FetchShards(ctx)
		if err != nil {
			return store.Origin{}, err
		}
		return c.origin(files), c.build(ctx, files, dir)
	})
	if err == nil && entry.WasDamaged {
		c.Logger.Warn("the cached graph failed its checksum, and was built again", "source", c.Source.Files.String(), "dir", entry.Dir)
	}
	return entry, err
}

func (c *Conversion) build(ctx context.Context, files []weights.File, dir string) error {
	if copied, err := c.copyExported(ctx, files, dir); copied || err != nil {
		return err
	}
	started := time.Now()
	checkpoint, closeFiles, err := c.Source.OpenCheckpoint(files)
	if err != nil {
		return err
	}
	defer closeFiles() //nolint:errcheck // They were only read.
	target := c.Target
	if c.Calibrates() {
		if target.Calibration, err = c.calibrate(ctx, checkpoint, dir); err != nil {
			return fmt.Errorf("measure the model's inputs for int4: %w", err)
		}
	}
	if err := c.Builder.Convert(ctx, checkpoint, target, dir); err != nil {
		return err
	}
	c.Logger.Info("converted the weights to ONNX", "source", c.Source.Files.String(), "took", time.Since(started).Round(time.Millisecond))
	return c.checkUnchanged(ctx)
}

// checkUnchanged keeps a graph made from half-written weights out of the cache.
func (c *Conversion) checkUnchanged(ctx context.Context) error {
	for _, shard := range c.Source.Shards {
		now, err := c.Source.Files.Stat(ctx, shard.Name)
		if err != nil {
			return err
		}
		if now != shard.FileInfo {
			return fmt.Errorf("%s changed while it was being read; load the model again once it is in place", shard.Name)
		}
	}
	return nil
}
