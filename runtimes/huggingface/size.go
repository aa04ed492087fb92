package huggingface

import (
	"cmp"
	"context"
	"log/slog"
	"math"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/imported"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

func (r *runtime) Size(ctx context.Context, spec runtimes.Spec) (needs runtimes.Needs, err error) {
	s, p, err := r.open(ctx, spec)
	if err != nil {
		return needs, err
	}
	if export, isPrebuilt := p.(pipeline.Prebuilt); isPrebuilt {
		return imported.Needs(ctx, s.Files, export.Graphs()...)
	}
	onCPU, err := r.roomyLoader(s, p, false)
	if err != nil {
		return needs, err
	}
	onGPU, err := r.roomyLoader(s, p, true)
	if err != nil {
		return needs, err
	}
	cpuBytes, gpuBytes := onCPU.StoredBytes(), onGPU.StoredBytes()
	// Integers take about as much on either device, and the checkpoint's size tells little of them.
	if onCPU.Target.Bits > 0 {
		cpuBytes, gpuBytes = cmp.Or(cpuBytes, gpuBytes), cmp.Or(gpuBytes, cpuBytes)
	}
	if needs.CPU, err = need(p, onCPU, cpuBytes); err != nil {
		return needs, err
	}
	if whyMerged(p, onCPU.Conversion) == "" && spec.Base.IsSource {
		needs.CPU = runtimes.Need{DType: needs.CPU.DType, WeightBytes: s.AdapterBytes()}
	}
	needs.CUDA, err = need(p, onGPU, gpuBytes)
	return needs, err
}

// roomyLoader is a load that memory does not limit. It is silent, since Prepare has logged the same.
func (r *runtime) roomyLoader(s *source.Model, p pipeline.Pipeline, cuda bool) (l *pipeline.Loader, err error) {
	c := &convert.Conversion{Source: s, Builder: p, Store: r.store, Logger: slog.New(slog.DiscardHandler)}
	c.Target, err = convert.ChooseTarget(s, p, cuda, c.Logger)
	return &pipeline.Loader{Conversion: c, Host: r.host, Device: ort.Device{CUDA: cuda}, Budget: memory.New(math.MaxInt64 / 2)}, err
}

// need takes the size of the converted graph, or 0 if there is none yet.
func need(p pipeline.Pipeline, l *pipeline.Loader, graphBytes int64) (runtimes.Need, error) {
	n, err := p.Need(l)
	n.FirstLoadBytes = convert.GraphBytes(l.Source, l.Target)
	n.DType, n.WeightBytes = l.DType(), cmp.Or(graphBytes, n.FirstLoadBytes)
	return n, err
}
