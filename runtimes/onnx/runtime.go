// Package onnx serves any ONNX model, with metadata from its graph and
// optional dynamic batching. It also sets up ONNX Runtime's native library.
package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

const (
	// sessionBytes is charged for a session on top of its weights.
	sessionBytes = 512<<10 + memory.Allowance
	// largeGraphBytes of garbage are worth a collection of their own.
	largeGraphBytes = 16 << 20
)

// Start loads ONNX Runtime for a device ("auto", "cpu" or "cuda[:N]"), fetching it
// first if need be. Loading a model does this too; calling it first finds faults sooner.
func Start(ctx context.Context, host runtimes.Host, device string) error {
	_, err := ort.Start(ctx, libraryOf(host.WithDefaults()), device)
	return err
}

// FetchLibrary makes sure that a later [Start] for the device downloads nothing.
func FetchLibrary(ctx context.Context, host runtimes.Host, device string) error {
	return ort.Fetch(ctx, libraryOf(host.WithDefaults()), device)
}

func libraryOf(host runtimes.Host) library.Source {
	return library.Source{Path: host.Library, CacheDir: host.CacheDir, Logger: host.Logger}
}

type onnxRuntime struct {
	host   runtimes.Host
	store  *store.Store
	limits codecs.Limits
}

// New returns the runtime named "onnx", which is also a [runtimes.Preparer] and a [runtimes.Sizer].
func New(host runtimes.Host) runtimes.Runtime { return NewWithLimits(host, codecs.Limits{}) }

// NewWithLimits is [New] with bounds on the image files of a request.
func NewWithLimits(host runtimes.Host, limits codecs.Limits) runtimes.Runtime {
	host = host.WithDefaults()
	return &onnxRuntime{host: host, store: store.New(host.CacheDir, host.MaxCacheBytes), limits: limits.WithDefaults()}
}

func (*onnxRuntime) Name() string { return "onnx" }

func (*onnxRuntime) Recognizes(files []string) bool { return slices.ContainsFunc(files, isGraphFile) }

func (*onnxRuntime) Settings() []string { return new(settings).readers().Names() }

func (r *onnxRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	settings, err := readSettings(spec.Extra)
	if err != nil {
		return nil, err
	}
	device, err := ort.Start(ctx, libraryOf(r.host), spec.Device)
	if err != nil && spec.DeviceSetting != "" && spec.Device != "cpu" {
		return nil, fmt.Errorf("%s asks for a GPU (change it, or pass --device cpu): %w", spec.DeviceSetting, err)
	} else if err != nil {
		return nil, err
	}
	logger := r.host.Logger.With("model", spec.Name)
	settings.logUnused(spec, device, logger)
	m := &model{memory: r.host.Memory}
	if err := r.load(ctx, m, spec, settings, device, logger); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if m.graphBytes >= largeGraphBytes {
		debug.FreeOSMemory()
	}
	// An export may leave even the channels variable, and yet run on only one size.
	if m.images != nil && settings.warmUpShapes == nil {
		shapes := map[string][]int64{m.images.port.Name: m.images.shape()}
		// Shapes that the other inputs do not fit would fail the load.
		if _, err := m.makeUpCall(shapes, 1, plainElements); err == nil {
			settings.warmUpShapes = append(settings.warmUpShapes, shapes)
		}
	}
	if err := m.warmUp(ctx, settings.warmUpShapes, logger); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if m.scheduler.shares() {
		m.tryBatching(ctx, settings.trialShapes())
	}
	m.info.RunsAlone = m.info.MaxBatchSize > 0 && !m.scheduler.shares()
	return m, nil
}

// load fills m, which holds whatever must be closed even if it fails.
func (r *onnxRuntime) load(ctx context.Context, m *model, spec runtimes.Spec, settings settings, device ort.Device, logger *slog.Logger) error {
	name, size, err := findGraph(ctx, spec, settings.file)
	if err != nil {
		return err
	}
	// While it loads, the graph is in memory twice: as a file and as a session.
	m.graphBytes = size
	if err := m.reserve(ctx, sessionBytes+2*size); err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	g, err := readGraph(ctx, spec.Files, name)
	if err != nil {
		return err
	}
	if err := m.reserve(ctx, g.ExternalBytes()); err != nil {
		return fmt.Errorf("the external data of %s %w", name, err)
	}
	if weights := size + g.ExternalBytes(); settings.maxMemory > 0 && settings.maxMemory <= weights {
		return fmt.Errorf("max_memory is %d bytes, but the weights of %s alone take %d", settings.maxMemory, name, weights)
	}
	if m.signature, err = g.signature(spec, settings, logger); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := nameColumns(ctx, m.signature, spec.Files, name); err != nil {
		return err
	}
	policy := g.batchPolicy(m.signature, spec, settings, logger)
	m.signature.Batched = policy.maxSize > 0
	m.info = describe(m.signature, device, policy, spec)
	m.info.WeightBytes = size + g.ExternalBytes()
	m.openImages(ctx, spec, name, resolve.Config{Strict: settings.strict, Limits: r.limits}, logger)
	if m.images != nil && spec.MaxBatchSize == 0 && !spec.BatchByRows {
		policy = g.imagePolicy(m.signature, policy, logger)
	}

	options := ort.SessionOptions{
		Device:          device,
		ProviderOptions: settings.providerOptions,
		Threads:         cmp.Or(settings.threads, settings.sessionThreads, g.threads(r.host.Threads, device)),
		Budget:          (*memory.Budget)(r.host.Memory),
		MaxBytes:        cmp.Or(settings.maxMemory, math.MaxInt64),
		Config:          settings.sessionConfig(device),
		Profile:         ort.Profile{Dir: r.host.ProfileDir, Model: spec.Name},
	}
	// The guards are for the CPU's kernels, and run there themselves.
	if options.Config[noFallbackEntry] != "1" {
		g.guard()
	}
	if m.releaseData, err = g.KeepExternal(ctx, r.store); err != nil {
		return err
	}
	if m.session, err = ort.OpenFile(g.Graph, options, logger); err != nil {
		return err
	}
	m.release(size)
	if device.CUDA {
		m.release(size + g.ExternalBytes())
	}
	m.scheduler = newScheduler(withTimeout(m.session.Run, settings.runTimeout), policy, concurrentRuns(r.host.Threads, options), r.host.MaxQueue, logger)
	return nil
}

// concurrentRuns keeps the cores busy without making runs fight over them. A
// session with its own pool, or on a GPU, needs only a little overlap.
func concurrentRuns(hostThreads int, options ort.SessionOptions) int {
	if options.Device.CUDA {
		return 2
	}
	return max(2, hostThreads/options.Threads)
}

func (r *onnxRuntime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	settings, err := readSettings(spec.Extra)
	if err != nil {
		return err
	}
	name, _, err := findGraph(ctx, spec, settings.file)
	if err != nil {
		return err
	}
	g, err := readGraph(ctx, spec.Files, name)
	if err != nil {
		return err
	}
	release, err := g.KeepExternal(ctx, r.store)
	if err != nil {
		return err
	}
	release()
	inputs, _ := g.inputs() // A load reports that error.
	if imagePort(&arrays.Signature{Inputs: inputs}) != nil {
		err = copyImageFiles(ctx, spec.Files, name, outputDir)
	}
	if err != nil || outputDir == "" {
		return err
	}
	if err := copyMLmodel(ctx, spec.Files, name, outputDir); err != nil {
		return err
	}
	return g.Write(ctx, outputDir, defaultGraphName)
}

func isGraphFile(name string) bool { return strings.EqualFold(filepath.Ext(name), ".onnx") }
