// Package models is the model repository. It finds models in their sources, keeps
// them loaded, and answers every API's calls to them.
package models

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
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
}

// Repository serves the models in its sources. It is safe for concurrent use.
type Repository struct {
	options  Options
	catalog  *catalog.Catalog
	registry *lifecycle.Registry
	draining atomic.Bool
}

var (
	_ v2.Service     = (*Repository)(nil)
	_ v2.Streamer    = (*Repository)(nil)
	_ v2.Repository  = (*Repository)(nil)
	_ v2.Inspector   = (*Repository)(nil)
	_ codecs.Backend = (*Repository)(nil)
)

// New makes a repository that is live but not ready. [Repository.Run] loads it.
func New(o Options) *Repository {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	found := catalog.New(o.Sources, func(files []string) bool { return o.recognize(files) != nil }, o.Getenv)
	r := &Repository{options: o, catalog: found}
	r.registry = lifecycle.New(o.Sources, found, o.SkipStartupLoad, r.plan, o.Logger)
	return r
}

// Run loads the start-up models and then polls for changes, until ctx ends or
// the repository closes. Call it once. Models go on serving after it returns.
func (r *Repository) Run(ctx context.Context) { r.registry.Run(ctx, r.options.PollInterval) }

// Started is closed once every start-up load has ended, well or badly.
func (r *Repository) Started() <-chan struct{} { return r.registry.Started() }

// StartupError joins the failures of start-up. It is nil before Started closes.
func (r *Repository) StartupError() error { return r.registry.StartupError() }

// LoadedModel is a model version that is serving: its Name and Version, the name
// of its Runtime, its Info, and the settings that are Ignored.
type LoadedModel lifecycle.Description

// Models lists what is serving, by name and then from the newest version.
func (r *Repository) Models() (loaded []LoadedModel) {
	for in := range r.registry.Instances {
		loaded = append(loaded, LoadedModel(in.Description))
	}
	return loaded
}

// Activity is what a serving model version has done, and is doing.
type Activity struct {
	LoadedModel
	// Counts include the copies that this one replaced.
	runtimes.Counts
}

// Activity covers the models of [Repository.Models]. It never waits for a run or a load.
func (r *Repository) Activity() (all []Activity) {
	for in := range r.registry.Instances {
		_, counts := in.Statistics()
		all = append(all, Activity{LoadedModel(in.Description), counts})
	}
	return all
}

// LoadFailures has the Total of a model's failed loads, and says whether some
// version is still Failing.
type LoadFailures = lifecycle.LoadFailures

// LoadFailures covers, by name, every model that is meant to serve. It never waits for a load.
func (r *Repository) LoadFailures() map[string]LoadFailures { return r.registry.LoadFailures() }

// PreparedModel is a model version that is ready to load: its Name and Version, and its Needs of memory.
type PreparedModel lifecycle.Prepared

// Prepare downloads and converts every model in the sources, and loads none.
//
// Unless outputDir is empty it also writes a repository there that serves the
// same names with the same settings: one model in the folder itself, several
// in subfolders. The folder must be new or empty, and stays so on failure.
// Secrets are left out of the settings, and no file is more open than its source.
func (r *Repository) Prepare(ctx context.Context, outputDir string) (prepared []PreparedModel, _ error) {
	err := r.registry.Prepare(ctx, outputDir, func(m lifecycle.Prepared) { prepared = append(prepared, PreparedModel(m)) })
	return prepared, err
}

// Drain makes the server report that it is not ready. Calls are still served.
func (r *Repository) Drain() { r.draining.Store(true) }

// Close cancels loads, waits for running calls and closes every model. If ctx
// ends first it returns, and each model closes when its last call ends.
func (r *Repository) Close(ctx context.Context) error {
	r.Drain()
	return r.registry.Close(ctx)
}
