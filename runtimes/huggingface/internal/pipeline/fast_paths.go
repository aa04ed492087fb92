package pipeline

import (
	"context"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/probe"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// GraphDir returns the folder of the converted graph, once the fast operators in it have
// been checked. Only then are the Target and the session's options final.
func (l *Loader) GraphDir(ctx context.Context) (string, error) {
	// The first graph may be given up before the model closes.
	held := new(Resources)
	l.OnClose(held.Close)
	dir, err := l.chargedGraph(ctx, held)
	if err != nil || !l.Target.CUDA {
		return dir, err
	}
	probes, err := graph.ReadProbes(dir)
	if err != nil {
		return "", err
	}
	check := probe.For(l.Target.Float, l.SessionOptions())
	if len(probes.Products) > 0 {
		if l.fusesProducts, err = l.FastPaths.Check(ctx, fastpath.FusedProducts, func() error { return check.FusedProducts(ctx, probes.Products) }); err != nil {
			return "", err
		}
	}

	attends, mixes := true, true
	if len(probes.Experts) > 0 {
		if mixes, err = l.FastPaths.Check(ctx, fastpath.FusedExperts, func() error { return check.FusedExperts(ctx, probes.Experts) }); err != nil {
			return "", err
		}
	}
	l.reportExperts(len(probes.Experts) > 0, mixes)
	switch {
	case len(probes.Paged) > 0:
		attends, err = l.FastPaths.Check(ctx, fastpath.PagedAttention, func() error { return check.PagedAttention(probes.Paged) })
	case len(probes.Packed) > 0:
		attends, err = l.FastPaths.Check(ctx, fastpath.PackedAttention, func() error { return check.PackedAttention(ctx, probes.Packed) })
	}
	built := l.Target
	l.Target.PlainAttention, l.Target.PlainExperts = built.PlainAttention || !attends, built.PlainExperts || !mixes
	if err != nil || l.Target == built {
		return dir, err
	}
	if err = held.Close(); err == nil {
		dir, err = l.chargedGraph(ctx, held)
	}
	if err != nil {
		return "", fmt.Errorf("convert the model again, for its plain paths (which `ortserve pull --no-fast-paths` does ahead of time): %w", err)
	}
	return dir, nil
}

// reportExperts says where CUDA runs a mixture in a way that the user did not ask for.
func (l *Loader) reportExperts(fusable, allowed bool) {
	switch {
	case !fusable && l.Source.Experts() > 0:
		l.Logger.Warn("CUDA has no fused operator for this model's experts, so every step computes all of them")
	case fusable && allowed && l.Target.Float == onnxpb.DataType_BFLOAT16:
		l.Logger.Warn("the experts are stored and computed in fp16, not bf16; if their values pass 65,504, serve with --no-fast-paths " + string(fastpath.FusedExperts))
	}
}
