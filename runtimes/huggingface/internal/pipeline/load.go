package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Resources are what a model holds, to be closed last first.
type Resources struct {
	// WeightBytes is the memory that the weights were given.
	WeightBytes int64
	closers     []func() error
}

// OnClose adds a resource.
func (r *Resources) OnClose(closer func() error) { r.closers = append(r.closers, closer) }

// Close may be called more than once.
func (r *Resources) Close() error {
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer())
	}
	r.closers = nil
	return errors.Join(errs...)
}

// Loader is one load in progress. The model takes over its resources, and a
// failed load closes them.
type Loader struct {
	*Resources
	*convert.Conversion
	Host   runtimes.Host
	Device ort.Device
	// Budget is the device's memory.
	Budget    *memory.Budget
	FastPaths *fastpath.Set
	// fusesProducts is set once they have passed their check.
	fusesProducts bool
}

// chargedGraph returns the folder of the converted graph. It charges the weights to
// the budget before anything large is downloaded, and corrects the charge once
// their size is known.
func (l *Loader) chargedGraph(ctx context.Context, held *Resources) (string, error) {
	var charged int64
	held.OnClose(func() error { l.Budget.Release(charged); return nil })
	charge := func(bytes int64) error {
		// Asking for the whole again makes a refusal name the whole.
		l.Budget.Release(charged)
		charged = 0
		if err := l.Budget.Reserve(ctx, bytes); err != nil {
			return fmt.Errorf("the model %w%s", err, l.smallerDType())
		}
		charged, l.WeightBytes = bytes, bytes
		return nil
	}
	if err := charge(cmp.Or(l.StoredBytes(), convert.GraphBytes(l.Source, l.Target))); err != nil {
		return "", err
	}
	converted, err := l.Graph(ctx)
	if err != nil {
		return "", err
	}
	held.OnClose(func() error { converted.Release(); return nil })
	manifest, err := converted.Manifest()
	if err != nil {
		return "", err
	}
	return converted.Dir, charge(manifest.Bytes())
}

// smallerDType ends an error with the finest lower precision that memory has room for.
func (l *Loader) smallerDType() string {
	free := l.Budget.Free()
	for _, bits := range []int{8, 4} {
		// A fifth more is for the scales, the tables that stay as they are, and a cache.
		bytes := convert.GraphBytes(l.Source, graph.Target{Bits: bits}) * 6 / 5
		if (l.Target.Bits == 0 || bits < l.Target.Bits) && bytes <= free {
			return fmt.Sprintf("; try --dtype int%d", bits)
		}
	}
	return ""
}

// SessionOptions open a graph on the load's device.
func (l *Loader) SessionOptions() ort.SessionOptions {
	options := ort.SessionOptions{Device: l.Device, ProviderOptions: l.Source.Settings.ProviderOptions, Threads: l.Threads(), Kernels: l.Target.Kernels}
	options.Profile = ort.Profile{Dir: l.Host.ProfileDir, Model: l.Source.Spec.Name}
	if l.Target.CUDA && l.Target.Bits > 0 {
		return options.WithFusedProducts(l.fusesProducts)
	}
	return options
}

// Threads is the size of the model's thread pool.
func (l *Loader) Threads() int { return cmp.Or(l.Source.Settings.Threads, l.Host.Threads) }
