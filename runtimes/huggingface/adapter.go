package huggingface

import (
	"context"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
)

// loadPipeline puts an adapter in its base's batch where it can. Any other is merged as its graph is built.
func loadPipeline(ctx context.Context, p pipeline.Pipeline, l *pipeline.Loader) (runtimes.Model, error) {
	if l.Source.Adapter == nil {
		return p.Load(ctx, l)
	}
	reason := whyMerged(p, l.Conversion)
	if reason == "" {
		model, err := loadOnBase(ctx, p.(generate.Pipeline), l)
		if !errors.Is(err, generate.ErrUnshared) {
			return model, err
		}
		reason = err.Error()
	}
	l.Logger.Info("the adapter is merged into a model of its own, which takes as much memory as its base", "reason", reason)
	return p.Load(ctx, l)
}

func loadOnBase(ctx context.Context, p generate.Pipeline, l *pipeline.Loader) (runtimes.Model, error) {
	base, release, err := l.Source.Spec.Base.Lease(ctx)
	if err != nil {
		return nil, fmt.Errorf("its base model: %w", err)
	}
	defer release()
	return p.LoadOn(ctx, l, base)
}

// whyMerged is empty for an adapter that may share its base, as far as is known before that loads.
func whyMerged(p pipeline.Pipeline, c *convert.Conversion) string {
	decoder, generates := p.(generate.Pipeline)
	switch adapter := c.Source.Adapter; {
	case adapter == nil:
		return "it is no adapter"
	case !generates || !decoder.Shape.Adapts():
		return "only a decoder shares its batch"
	case adapter.SavesModules():
		return "it has modules_to_save"
	case adapter.Differs != "":
		return "its setting " + adapter.Differs + " is not that of its base"
	default:
		return ""
	}
}
