package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// resources are what a model holds, to be closed last first.
type resources struct{ closers []func() error }

func (r *resources) onClose(closer func() error) { r.closers = append(r.closers, closer) }

func (r *resources) Close() error {
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer())
	}
	r.closers = nil
	return errors.Join(errs...)
}

// loader is one load in progress. The model takes over its resources, and a
// failed load closes them.
type loader struct {
	*runtime
	*resources
	source   *source
	settings settings
	device   ort.Device
	target   graph.Target
	budget   *memory.Budget
	logger   *slog.Logger
}

// graphDir returns the folder of the converted graph. It charges the weights to
// the budget before anything large is downloaded, and corrects the charge once
// their size is known.
func (l *loader) graphDir(ctx context.Context) (string, error) {
	var charged int64
	l.onClose(func() error { l.budget.Release(charged); return nil })
	charge := func(bytes int64) error {
		// Asking for the whole again makes a refusal name the whole.
		l.budget.Release(charged)
		charged = 0
		if err := l.budget.Reserve(ctx, bytes); err != nil {
			return fmt.Errorf("the model %w%s", err, l.smallerDType())
		}
		charged = bytes
		return nil
	}
	if err := charge(l.source.graphBytes(l.target)); err != nil {
		return "", err
	}
	converted, err := l.convert(ctx, l.source, l.target)
	if err != nil {
		return "", err
	}
	l.onClose(func() error { converted.Release(); return nil })
	manifest, err := converted.Manifest()
	if err != nil {
		return "", err
	}
	return converted.Dir, charge(manifest.Bytes())
}

// smallerDType ends an error with the finest lower precision that memory has room for.
func (l *loader) smallerDType() string {
	free := l.budget.Free()
	for _, bits := range []int{8, 4} {
		// A fifth more is for the scales, the tables that stay as they are, and a cache.
		bytes := l.source.graphBytes(graph.Target{Bits: bits}) * 6 / 5
		if (l.target.Bits == 0 || bits < l.target.Bits) && bytes <= free {
			return fmt.Sprintf("; try --dtype int%d", bits)
		}
	}
	return ""
}

func (l *loader) sessionOptions() ort.SessionOptions {
	return ort.SessionOptions{Device: l.device, ProviderOptions: l.settings.providerOptions, Threads: l.threads(), Kernels: l.target.Kernels}
}

func (l *loader) threads() int { return cmp.Or(l.settings.threads, l.host.Threads) }

// budgetOf is the memory that models on a device share.
func (r *runtime) budgetOf(device ort.Device) (*memory.Budget, error) {
	if !device.CUDA {
		return (*memory.Budget)(r.host.Memory), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deviceBudgets[device] == nil {
		free, _, err := ort.DeviceMemory(device)
		if err != nil {
			return nil, err
		}
		if r.deviceBudgets[device], err = memory.NewOnDevice(r.host.MaxDeviceMemory, free); err != nil {
			return nil, err
		}
	}
	return r.deviceBudgets[device], nil
}
