// Package huggingface serves Hugging Face text models from their config.json,
// safetensors and tokenizer, with no export step.
package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options apply to every model, unless its settings say otherwise.
type Options struct {
	// MaxContext bounds a prompt and its new tokens together (--max-context),
	// and MaxSequences how many run at once (--max-sequences). Zero takes what
	// the model and the memory budget allow.
	MaxContext   int
	MaxSequences int
	// PrefixTokens is how much of earlier prompts each model keeps for reuse
	// (--prefix-cache-tokens).
	PrefixTokens int
	// MaxTextBytes bounds one text, even one to be truncated (--max-text-bytes).
	// Zero is 2 MiB.
	MaxTextBytes int64
	Limits       codecs.Limits
}

type runtime struct {
	host    runtimes.Host
	options Options
	store   *store.Store

	mu            sync.Mutex
	deviceBudgets map[ort.Device]*memory.Budget
}

// New makes the runtime, which is also a [runtimes.Preparer].
func New(host runtimes.Host, options Options) runtimes.Runtime {
	host = host.WithDefaults()
	options.MaxTextBytes = cmp.Or(options.MaxTextBytes, defaultMaxTextBytes)
	return &runtime{
		host:          host,
		options:       options,
		store:         store.New(host.CacheDir, host.MaxCacheBytes),
		deviceBudgets: map[ort.Device]*memory.Budget{},
	}
}

func (*runtime) Name() string { return "huggingface" }

func (*runtime) Recognizes(files []string) bool {
	return slices.Contains(files, configFile) && !isTensorExport(files)
}

func (*runtime) Settings() []string { return new(settings).readers().Names() }

func (r *runtime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	settings, err := readSettings(spec, r.options)
	if err != nil {
		return nil, err
	}
	source, err := readSource(ctx, spec, settings)
	if err != nil {
		return nil, loadError(err)
	}
	device, err := ort.Start(ctx, r.host, spec.Device)
	if err != nil {
		return nil, err
	}
	logger := r.host.Logger.With("model", spec.Name)
	source.reportUnused(spec, logger)
	target, err := source.target(spec, device.CUDA, logger)
	if err != nil {
		return nil, err
	}
	if target.Float == onnxpb.DataType_BFLOAT16 {
		if err := ort.CheckBFloat16(device); err != nil {
			return nil, err
		}
	}
	budget, err := r.budgetOf(device)
	if err != nil {
		return nil, err
	}
	l := &loader{
		runtime: r, resources: &resources{}, source: source, settings: settings,
		device: device, target: target, budget: budget, logger: logger,
	}
	model, err := source.pipeline.load(ctx, l)
	if err != nil {
		return nil, errors.Join(loadError(err), l.Close())
	}
	return model, nil
}

func (r *runtime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	settings, err := readSettings(spec, r.options)
	if err != nil {
		return err
	}
	source, err := readSource(ctx, spec, settings)
	if err != nil {
		return err
	}
	if spec.Tokenizer != nil && outputDir != "" {
		if err := source.checkTokenizerMoves(ctx); err != nil {
			return err
		}
	}
	forCUDA, err := r.preparesForCUDA(ctx, spec.Device)
	if err != nil {
		return err
	}
	if export, isPrebuilt := source.pipeline.(prebuilt); isPrebuilt {
		return export.prepare(ctx, r.host, source, outputDir)
	}
	target, err := source.target(spec, forCUDA, r.host.Logger.With("model", spec.Name))
	if err != nil {
		return err
	}
	converted, err := r.convert(ctx, source, target)
	if err != nil {
		return err
	}
	defer converted.Release()
	if outputDir == "" {
		return nil
	}
	if err := source.export(ctx, target, converted, outputDir); err != nil {
		return fmt.Errorf("write %s: %w", outputDir, err)
	}
	return nil
}

// preparesForCUDA takes a named GPU on trust, since a model is often prepared
// on another machine than it runs on.
func (r *runtime) preparesForCUDA(ctx context.Context, device string) (bool, error) {
	if strings.HasPrefix(strings.ToLower(device), "cuda") {
		return true, ort.Fetch(ctx, r.host, device)
	}
	chosen, err := ort.Start(ctx, r.host, device)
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
