// Package huggingface serves Hugging Face text models from their config.json,
// safetensors and tokenizer, with no export step.
package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/encode"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options apply to every model, unless its settings say otherwise. MaxContext,
// MaxSequences, PrefixTokens and MaxTextBytes are --max-context, --max-sequences,
// --prefix-cache-tokens and --max-text-bytes, and Limits bound a request.
type Options source.Options

// WithDefaults fills the zero limits.
func (o Options) WithDefaults() Options {
	o.MaxTextBytes, o.Limits = cmp.Or(o.MaxTextBytes, 2<<20), o.Limits.WithDefaults()
	return o
}

type runtime struct {
	host    runtimes.Host
	options Options
	store   *store.Store
	library library.Source

	mu            sync.Mutex
	deviceBudgets map[ort.Device]*memory.Budget
}

// New makes the runtime, which is also a [runtimes.Preparer] and a [runtimes.Sizer].
func New(host runtimes.Host, options Options) runtimes.Runtime {
	host = host.WithDefaults()
	return &runtime{
		host:          host,
		options:       options.WithDefaults(),
		store:         store.New(host.CacheDir, host.MaxCacheBytes),
		library:       library.Source{Path: host.Library, CacheDir: host.CacheDir, Logger: host.Logger},
		deviceBudgets: map[ort.Device]*memory.Budget{},
	}
}

func (*runtime) Name() string { return "huggingface" }

func (*runtime) Recognizes(files []string) bool {
	return runtimes.IsAdapter(files) || slices.Contains(files, source.ConfigFile) && !encode.IsTensorExport(files)
}

func (*runtime) Settings() []string { return source.SettingNames() }

func (r *runtime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	s, p, err := r.open(ctx, spec)
	if err != nil {
		return nil, loadError(err)
	}
	device, err := ort.Start(ctx, r.library, spec.Device)
	if err != nil {
		return nil, err
	}
	s.ReportUnused(p.Generates(), r.host.Logger.With("model", spec.Name))
	conversion, err := r.conversion(s, p, device.CUDA)
	if err != nil {
		return nil, err
	}
	if conversion.Target.Float == onnxpb.DataType_BFLOAT16 {
		if err := ort.CheckBFloat16(device); err != nil {
			return nil, err
		}
	}
	budget, err := r.budgetOf(device)
	if err != nil {
		return nil, err
	}
	l := &pipeline.Loader{Resources: &pipeline.Resources{}, Conversion: conversion, Host: r.host, Device: device, Budget: budget}
	l.FastPaths = fastpath.NewSet(s.Settings.NoFastPaths, conversion.Logger)
	model, err := loadPipeline(ctx, p, l)
	if err != nil {
		return nil, errors.Join(loadError(err), l.Close())
	}
	// A tiny model leaves too little garbage to be worth a collection.
	if s.ShardBytes() >= 16<<20 {
		debug.FreeOSMemory()
	}
	return model, nil
}

func (r *runtime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	s, p, err := r.open(ctx, spec)
	if err != nil {
		return err
	}
	if s.Adapter != nil && outputDir != "" {
		return v2.Errorf(v2.Invalid, "%s is an adapter, which --output does not write; pull without it, or pull its base alone and copy the adapter's folder beside that", spec.Files)
	}
	if spec.Tokenizer != nil && s.Tokenizer != nil && outputDir != "" {
		if err := s.CheckTokenizerMoves(ctx); err != nil {
			return err
		}
	}
	forCUDA, err := r.preparesForCUDA(ctx, spec.Device)
	if err != nil {
		return err
	}
	if export, isPrebuilt := p.(pipeline.Prebuilt); isPrebuilt {
		return export.Prepare(ctx, r.host, s, outputDir)
	}
	conversion, err := r.conversion(s, p, forCUDA)
	if err != nil {
		return err
	}
	if whyMerged(p, conversion) == "" {
		if _, err := s.FetchShards(ctx); err != nil {
			return err
		}
		return r.Prepare(ctx, spec.Base.Spec, "")
	}
	if conversion.Calibrates() {
		// That takes only the CPU, so a named GPU need not be here.
		if _, err := ort.Start(ctx, r.library, "auto"); err != nil {
			return err
		}
	}
	converted, err := conversion.Graph(ctx)
	if err != nil {
		return err
	}
	defer converted.Release()
	if outputDir == "" {
		return nil
	}
	if err := conversion.Export(ctx, converted, outputDir); err != nil {
		return fmt.Errorf("write %s: %w", outputDir, err)
	}
	return nil
}

func (r *runtime) open(ctx context.Context, spec runtimes.Spec) (*source.Model, pipeline.Pipeline, error) {
	s, err := source.Open(ctx, spec, source.Options(r.options))
	if err != nil {
		return nil, nil, err
	}
	p, err := choosePipeline(ctx, s)
	return s, p, err
}

func (r *runtime) conversion(s *source.Model, p pipeline.Pipeline, cuda bool) (c *convert.Conversion, err error) {
	c = &convert.Conversion{Source: s, Store: r.store, Logger: r.host.Logger.With("model", s.Spec.Name)}
	c.Threads = cmp.Or(s.Settings.Threads, r.host.Threads)
	if _, isPrebuilt := p.(pipeline.Prebuilt); !isPrebuilt {
		c.Builder = p
	}
	c.Target, err = convert.ChooseTarget(s, c.Builder, cuda, c.Logger)
	return c, err
}

// preparesForCUDA takes a named GPU on trust, since a model is often prepared
// on another machine than it runs on.
func (r *runtime) preparesForCUDA(ctx context.Context, device string) (bool, error) {
	if strings.HasPrefix(strings.ToLower(device), "cuda") {
		return true, ort.Fetch(ctx, r.library, device)
	}
	chosen, err := ort.Start(ctx, r.library, device)
	return chosen.CUDA, err
}

// loadError blames the model's files, unless err has a kind already or comes
// from the system.
func loadError(err error) error {
	if _, isSystem := errors.AsType[syscall.Errno](err); isSystem || v2.KindOf(err) != v2.Internal {
		return err
	}
	return v2.Errorf(v2.Invalid, "%w", err)
}

// budgetOf is the memory that models on a device share.
func (r *runtime) budgetOf(device ort.Device) (*memory.Budget, error) {
	if !device.CUDA {
		return (*memory.Budget)(r.host.Memory), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deviceBudgets[device] == nil {
		free, total, err := ort.DeviceMemory(device)
		if err != nil {
			return nil, err
		}
		if share := r.options.DeviceShare; share > 0 && r.host.MaxDeviceMemory == 0 {
			free = min(free, int64(share*float64(total)))
		}
		if r.deviceBudgets[device], err = memory.NewOnDevice(r.host.MaxDeviceMemory, free); err != nil {
			return nil, err
		}
	}
	return r.deviceBudgets[device], nil
}
