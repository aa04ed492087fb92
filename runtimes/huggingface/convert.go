package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// graphKey digests all that a converted graph depends on.
func (s *source) graphKey(target graph.Target, shardIdentities []string) string {
	return store.Key(append([]string{arch.BuilderVersion, s.pipeline.variant(), fmt.Sprint(target), s.configText}, shardIdentities...)...)
}

func (s *source) graphBytes(target graph.Target) int64 {
	return s.elements() * int64(cmp.Or(target.Bits, 8*ort.ElementSize(target.Float))) / 8
}

// convert returns the model's graph from the cache, building it first if need be.
func (r *runtime) convert(ctx context.Context, s *source, target graph.Target) (*store.Entry, error) {
	var identities []string
	for _, shard := range s.shards {
		identities = append(identities, shard.Identity)
	}
	entry, err := r.store.Get(ctx, s.graphKey(target, identities), s.graphBytes(target), func(dir string) (store.Origin, error) {
		origin := store.Origin{Version: append([]string{arch.BuilderVersion}, identities...)}
		files, err := s.fetchShards(ctx)
		if err != nil {
			return origin, err
		}
		for _, file := range files {
			origin.Paths = append(origin.Paths, file.Path)
		}
		return origin, r.buildGraph(ctx, s, target, files, dir)
	})
	if err == nil && entry.WasDamaged {
		r.host.Logger.Warn("the cached graph failed its checksum, and was built again", "source", s.files.String(), "dir", entry.Dir)
	}
	return entry, err
}

func (r *runtime) buildGraph(ctx context.Context, s *source, target graph.Target, files []weights.File, dir string) error {
	if copied, err := s.copyExported(ctx, target, files, dir); copied || err != nil {
		return err
	}
	started := time.Now()
	checkpoint, err := weights.Open(files)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	if err := s.pipeline.Convert(ctx, checkpoint, target, dir); err != nil {
		return err
	}
	r.host.Logger.Info("converted the weights to ONNX", "source", s.files.String(), "took", time.Since(started).Round(time.Millisecond))
	return s.checkUnchanged(ctx)
}

// checkUnchanged keeps a graph made from half-written weights out of the cache.
func (s *source) checkUnchanged(ctx context.Context) error {
	for _, shard := range s.shards {
		now, err := s.files.Stat(ctx, shard.name)
		if err != nil {
			return err
		}
		if now != shard.FileInfo {
			return fmt.Errorf("%s changed while it was being read; load the model again once it is in place", shard.name)
		}
	}
	return nil
}
