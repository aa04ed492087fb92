// Package models is the model repository. It finds models in their sources,
// loads, swaps and unloads them under traffic, and answers the protocol's calls.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options configure a Repository.
type Options struct {
	// Sources are each [NAME=]SOURCE: a Hub id[@revision], a model folder, an
	// .onnx file or a folder of models.
	Sources []string
	// Runtimes are tried in order for a model whose settings name none.
	Runtimes []runtimes.Runtime
	// Handlers runs the handler.star or handler.py of a model. Without it, a
	// model that has one fails to load.
	Handlers runtimes.Handlers
	// OpenHub opens a Hub id. Without it only local sources load. A load that
	// fails with [v2.NotReady] is tried again later.
	OpenHub func(ctx context.Context, id string) (runtimes.Files, error)

	// Task, Device and DType apply where a model's settings give none.
	Task, Device, DType string
	// DefaultModel answers the routes that name no model, where its task fits.
	DefaultModel string
	// Name and Version are the server's metadata.
	Name, Version string

	// SkipStartupLoad leaves every model unloaded until it is asked for.
	SkipStartupLoad bool
	// PollInterval is how often to look for changes. Zero is never.
	PollInterval time.Duration
	// DisableLoadAPI refuses LoadModel and UnloadModel. The server is then not
	// ready while it has no model.
	DisableLoadAPI bool
	// Intercept, if set, surrounds every call to a model.
	Intercept Interceptor

	// Logger defaults to [slog.Default], and Getenv to [os.Getenv].
	Logger *slog.Logger
	Getenv func(string) string

	// Tests set these.
	maxParallelLoads int
	firstRetry       time.Duration
}

// Repository serves the models in its sources. It is safe for concurrent use.
type Repository struct {
	options Options
	log     *slog.Logger
	catalog *catalog.Catalog
	// loadSlots holds one token for each load in progress.
	loadSlots chan struct{}

	// models maps a name to its *model. Calls read it without a lock.
	models sync.Map
	// discovered is set once an unknown name can no longer be a start-up model.
	discovered atomic.Bool
	draining   atomic.Bool
	started    chan struct{}
	closing    chan struct{}
	// workers counts the goroutines that load, drain and close models.
	workers sync.WaitGroup

	// mu guards what follows, writes to models, and each model's life cycle.
	// It is never held during a call to a runtime or to the disk.
	mu     sync.Mutex
	closed bool
	scan   *catalog.Scan
	// failedSources are the sources that gave no model at start-up, by index.
	failedSources map[int]error
	startupErr    error
	// retired are the instances that still finish their calls or are closing.
	retired map[*instance]struct{}
	// frees counts the instances that have closed.
	frees    uint64
	closeErr error
}

var (
	_ v2.Service    = (*Repository)(nil)
	_ v2.Streamer   = (*Repository)(nil)
	_ v2.Repository = (*Repository)(nil)
	_ v2.Inspector  = (*Repository)(nil)
)

// New makes a repository that is live but not ready. [Repository.Run] loads it.
func New(options Options) *Repository {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	options.maxParallelLoads = cmp.Or(options.maxParallelLoads, min(runtime.GOMAXPROCS(0), 4))
	options.firstRetry = cmp.Or(options.firstRetry, firstRetry)
	r := &Repository{
		options:       options,
		log:           options.Logger,
		loadSlots:     make(chan struct{}, options.maxParallelLoads),
		started:       make(chan struct{}),
		closing:       make(chan struct{}),
		scan:          &catalog.Scan{},
		failedSources: map[int]error{},
		retired:       map[*instance]struct{}{},
	}
	r.catalog = catalog.New(options.Sources, func(files []string) bool { return r.recognize(files) != nil }, options.Getenv)
	return r
}

// Run loads the start-up models and then polls for changes, until ctx ends or
// the repository closes. Call it once. Models go on serving after it returns.
func (r *Repository) Run(ctx context.Context) {
	r.start(ctx)
	if r.options.PollInterval <= 0 {
		r.retryStartup(ctx)
		select {
		case <-ctx.Done():
		case <-r.closing:
		}
		return
	}
	var watch watcher
	for r.pause(ctx, r.options.PollInterval) {
		r.poll(ctx, &watch)
	}
}

// pause reports whether the time passed with the repository still running.
func (r *Repository) pause(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
	case <-r.closing:
	}
	return false
}

// Started is closed once every start-up load has ended, well or badly.
func (r *Repository) Started() <-chan struct{} { return r.started }

// StartupError joins the failures of start-up. It is nil before Started closes.
func (r *Repository) StartupError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.startupErr
}

// LoadedModel is a model version that is serving.
type LoadedModel struct {
	Name    string
	Version string
	// Runtime is the name of the runtime that loaded it.
	Runtime string
	Info    runtimes.Info
	// Ignored names the settings that have no effect.
	Ignored []string
}

// Models lists what is serving, by name and then from the newest version.
func (r *Repository) Models() []LoadedModel {
	var loaded []LoadedModel
	for _, m := range r.sortedModels() {
		for _, in := range m.instances() {
			loaded = append(loaded, in.LoadedModel)
		}
	}
	return loaded
}

func (r *Repository) sortedModels() []*model {
	var models []*model
	for _, m := range r.models.Range {
		models = append(models, m.(*model))
	}
	slices.SortFunc(models, func(a, b *model) int { return strings.Compare(a.name, b.name) })
	return models
}

// Drain makes the server report that it is not ready. Calls are still served.
func (r *Repository) Drain() { r.draining.Store(true) }

// Close cancels loads, waits for running calls and closes every model. If ctx
// ends first it returns, and each model closes when its last call ends.
func (r *Repository) Close(ctx context.Context) error {
	r.Drain()
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		close(r.closing)
		for _, m := range r.sortedModels() {
			m.cancelLoads(errClosed)
			r.publish(m, nil)
		}
	}
	r.mu.Unlock()

	done := make(chan struct{})
	go func() {
		r.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		return fmt.Errorf("calls or loads were still running: %w", ctx.Err())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closeErr
}

var errClosed = v2.Errorf(v2.NotReady, "the server is shutting down")

// DefaultSources returns the source to serve when none is given: the first of
// MLSERVER_MODELS_DIR, MLSERVER_MODEL_URI, HF_MODEL_DIR, HF_MODEL_ID,
// /mnt/models and /repository.
func DefaultSources(getenv func(string) string) ([]string, error) {
	source, err := catalog.DefaultSource(getenv)
	if err != nil {
		return nil, err
	}
	if source == "" {
		return nil, errors.New("no model to serve: give a Hub id, a model folder, an .onnx file or a folder of models, " +
			"or set MLSERVER_MODELS_DIR, MLSERVER_MODEL_URI, HF_MODEL_DIR or HF_MODEL_ID")
	}
	return []string{source}, nil
}
