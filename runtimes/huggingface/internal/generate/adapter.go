package generate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
)

// ErrUnshared starts the reason why an adapter cannot run in its base's batch.
var ErrUnshared = errors.New("it cannot share its base model")

// shared is a decoder and its engine, which stay open for as long as the model or any adapter on it does.
type shared struct {
	holders   atomic.Int64
	resources *pipeline.Resources
	decoder   openDecoder
	graphDir  string
	// source is what the model was loaded from.
	source *source.Model
}

// offerToAdapters moves the model's resources to where adapters can hold them too.
func (g *Model) offerToAdapters(l *pipeline.Loader, d openDecoder, graphDir string) {
	g.shared = &shared{resources: g.Resources, decoder: d, graphDir: graphDir, source: l.Source}
	g.Resources = &pipeline.Resources{WeightBytes: l.WeightBytes}
	g.shared.hold(g.Resources)
}

// hold needs another holder to be there, unless it is the first.
func (s *shared) hold(by *pipeline.Resources) {
	s.holders.Add(1)
	by.OnClose(func() error {
		if s.holders.Add(-1) > 0 {
			return nil
		}
		return s.resources.Close()
	})
}

// LoadOn loads the source's adapter into the batch of its base, which must stay open meanwhile.
// With [ErrUnshared], the load is as it was.
func (p Pipeline) LoadOn(ctx context.Context, l *pipeline.Loader, model runtimes.Model) (runtimes.Model, error) {
	s := l.Source
	base, generates := model.(*Model)
	switch {
	case !generates || base.shared == nil:
		return nil, fmt.Errorf("%w, which has a handler or another task", ErrUnshared)
	case s.ConfigText != base.shared.source.ConfigText:
		return nil, fmt.Errorf("%w, which was loaded with another %s", ErrUnshared, source.ConfigFile)
	case !slices.Equal(s.Shards[:len(s.Shards)-1], base.shared.source.Shards):
		return nil, fmt.Errorf("%w, whose weights have changed since it was loaded", ErrUnshared)
	}
	adapter, err := base.shared.loadAdapter(ctx, l)
	if err != nil {
		return nil, err
	}
	sharesTokenizer := s.TokenizerHash == base.shared.source.TokenizerHash
	if sharesTokenizer {
		s.Tokenizer = base.Tokenizer
	}
	g, err := p.newModel(l)
	if err != nil {
		return nil, err
	}
	if g.Engine, g.Limits, g.adapter = base.Engine, base.Limits, adapter; sharesTokenizer {
		g.constraints = base.constraints
	}
	return g, nil
}

func (s *shared) loadAdapter(ctx context.Context, l *pipeline.Loader) (_ *engine.Adapter, err error) {
	held := new(pipeline.Resources)
	defer func() {
		if l.OnClose(held.Close); err != nil {
			err = errors.Join(err, held.Close())
		}
	}()
	s.hold(held)
	// It takes about as much as its file, which is known before anything is downloaded.
	estimate := l.Source.AdapterBytes()
	if err := l.Budget.Reserve(ctx, estimate); err != nil {
		return nil, fmt.Errorf("the adapter %w", err)
	}
	held.OnClose(func() error { l.Budget.Release(estimate); return nil })
	read, file, err := l.Source.OpenAdapter(ctx)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	weights, err := s.decoder.LoadAdapter(ctx, s.graphDir, read.Updates)
	if errors.Is(err, decoder.ErrNoSite) {
		return nil, fmt.Errorf("%w: %w", ErrUnshared, err)
	} else if err != nil {
		return nil, fmt.Errorf("the adapter's %w", err)
	}
	held.OnClose(func() error { weights.Free(); return nil })
	more := max(weights.Bytes-estimate, 0)
	if err := l.Budget.Reserve(ctx, more); err != nil {
		return nil, fmt.Errorf("the rest of the adapter %w", err)
	}
	held.OnClose(func() error { l.Budget.Release(more); return nil })
	l.WeightBytes = estimate + more
	return &engine.Adapter{Name: l.Source.Spec.Name, Weights: weights}, nil
}
