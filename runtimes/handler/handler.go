// Package handler runs the code that a model's folder may hold: hooks around the
// model, in handler.star or handler.py, or an EndpointHandler in its place.
//
// Both run in worker processes. Those for handler.star are copies of the running
// program, which this package's initialization takes over before main. Other
// packages may be initialized first, in every worker, so a program that serves
// handler.star must open its ports, files and connections in main, not in an init.
package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/handler/internal/python"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options apply to every model's handler. A zero field takes its default.
type Options struct {
	// Ignore serves models as if they had no handler (--handler none), unless
	// their parameters.extra.handler is "auto".
	Ignore bool
	// TrustPython lets handler.py run, with all of the server's rights (--trust-python).
	TrustPython bool
	// Python is the interpreter (--python).
	Python string
	// Workers is how many Python processes a model has (--python-workers).
	Workers int
	// LogInputErrors leaves in a call's traceback the exception's message and the
	// lines of source, which may quote a prompt (--log-input-errors).
	LogInputErrors bool

	// HookTimeout bounds one call to a hook (--hook-timeout), EndpointTimeout one
	// to an EndpointHandler (--endpoint-timeout), and StartTimeout a worker's
	// loading of either (--python-start-timeout).
	HookTimeout, EndpointTimeout, StartTimeout time.Duration
	// MaxSteps and MaxMemory bound one call to a Starlark hook
	// (--max-starlark-steps, --max-starlark-memory).
	MaxSteps  int
	MaxMemory int64
	// MaxValueBytes caps the JSON of what a handler returns (--max-handler-bytes).
	MaxValueBytes int64
}

// WithDefaults fills the zero fields.
func (o Options) WithDefaults() Options {
	o.Python = cmp.Or(o.Python, "python3")
	o.Workers = cmp.Or(o.Workers, 1)
	o.HookTimeout = cmp.Or(o.HookTimeout, 10*time.Second)
	o.EndpointTimeout = cmp.Or(o.EndpointTimeout, 5*time.Minute)
	o.StartTimeout = cmp.Or(o.StartTimeout, 30*time.Minute)
	o.MaxSteps = cmp.Or(o.MaxSteps, 10_000_000)
	o.MaxMemory = cmp.Or(o.MaxMemory, 512<<20)
	o.MaxValueBytes = cmp.Or(o.MaxValueBytes, 64<<20)
	return o
}

// New returns what a repository needs to honour handlers. The runtimes that it
// gives are also [runtimes.Preparer]s.
func New(host runtimes.Host, options Options) runtimes.Handlers {
	host, options = host.WithDefaults(), options.WithDefaults()
	return func(ctx context.Context, spec runtimes.Spec, plain func() (runtimes.Runtime, error)) (runtimes.Runtime, error) {
		isIgnored, err := options.ignores(spec)
		if err != nil {
			return nil, err
		}
		logger := host.Logger.With("model", spec.Name)
		var found *source
		if !isIgnored {
			if found, err = findSource(ctx, spec, logger); err != nil {
				return nil, err
			}
		}
		l := loader{host: host, options: options, source: found, logger: logger}
		if found != nil && found.isEndpoint {
			return endpointRuntime{l}, nil
		}
		inner, err := plain()
		if err != nil || found == nil && spec.Extra[runtimes.HandlerSetting] == nil {
			return inner, err
		}
		return hookRuntime{inner, l}, nil
	}
}

// Cached lists the packages that handlers have installed in a host's cache.
func Cached(host runtimes.Host) []cached.Item { return python.Items(host.WithDefaults().CacheDir) }

func (o Options) ignores(spec runtimes.Spec) (bool, error) {
	switch value := spec.Extra[runtimes.HandlerSetting]; value {
	case nil:
		return o.Ignore, nil
	case "auto", "none":
		return value == "none", nil
	default:
		return false, v2.Errorf(v2.Invalid, "parameters.extra.%s: %.60v is not auto or none", runtimes.HandlerSetting, value)
	}
}

// hookRuntime is a runtime whose models get the hooks of a source, if there is one.
type hookRuntime struct {
	runtimes.Runtime
	loader
}

func (r hookRuntime) Settings() []string {
	return append(slices.Clip(r.Runtime.Settings()), runtimes.HandlerSetting)
}

// Load starts with the handler, whose mistakes are quicker to find than weights are to load.
func (r hookRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	if r.source == nil {
		return r.Runtime.Load(ctx, spec)
	}
	code, err := r.start(ctx, python.Folder{})
	if err != nil {
		return nil, err
	}
	model, err := r.Runtime.Load(ctx, spec)
	if err != nil {
		return nil, errors.Join(err, code.Close())
	}
	h := hooked{Model: model, code: code, file: r.source.name}
	if code.Defines(script.OnChunk) && !codecs.Generates(model.Info().Task) {
		r.logger.Warn("on_chunk has no effect, since the model generates no text")
	}
	if text, ok := model.(codecs.TextModel); ok {
		m := &textModel{hooked: h, TextModel: text}
		m.Model.TextModel = m
		return m, nil
	}
	return &tensorModel{hooked: h, maxElements: int(r.options.MaxValueBytes / bytesPerElement)}, nil
}

func (r hookRuntime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	preparer, ok := r.Runtime.(runtimes.Preparer)
	if !ok {
		return fmt.Errorf("the %s runtime cannot prepare a model ahead of time", r.Name())
	}
	if r.source == nil {
		return preparer.Prepare(ctx, spec, outputDir)
	}
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if err := preparer.Prepare(ctx, spec, outputDir); err != nil || outputDir == "" {
		return err
	}
	return r.source.export(ctx, outputDir)
}

func (r hookRuntime) Size(ctx context.Context, spec runtimes.Spec) (runtimes.Needs, error) {
	needs, err := runtimes.SizeOf(ctx, r.Runtime, spec)
	if r.source != nil {
		needs.CPU.Notes = append(needs.CPU.Notes, "The processes that run its "+r.source.name+" are not counted.")
	}
	return needs, err
}

// hooked is a model and the code around it.
type hooked struct {
	runtimes.Model
	code *worker.Pool
	file string
}

func (h hooked) Close() error { return errors.Join(h.code.Close(), h.Model.Close()) }

func (h hooked) Fault() error {
	if inner, ok := h.Model.(runtimes.Fallible); ok {
		return cmp.Or(h.code.Fault(), inner.Fault())
	}
	return h.code.Fault()
}

func (h hooked) Counts() runtimes.Counts {
	if counter, ok := h.Model.(runtimes.Counter); ok {
		return counter.Counts()
	}
	return runtimes.Counts{}
}

// misuse is the error for a value that a hook may not return.
func (h hooked) misuse(hook, format string, args ...any) error {
	return script.Failure(fmt.Sprintf("%s: %s ", h.file, hook) + fmt.Sprintf(format, args...))
}

// checkReturned catches a hook that changes its argument and forgets to return it.
func (h hooked) checkReturned(hook string, value json.RawMessage, want string) error {
	if string(value) == "null" {
		return h.misuse(hook, "returned None; it must return %s", want)
	}
	return nil
}

func (h hooked) callPostprocess(ctx context.Context, outputs, request any) (json.RawMessage, error) {
	value, err := h.code.Call(ctx, script.Postprocess, outputs, request)
	if err != nil {
		return nil, err
	}
	return value, h.checkReturned(script.Postprocess, value, "the reply")
}

// preprocess also returns the request as JSON, for the hooks that follow.
func (h hooked) preprocess(ctx context.Context, request map[string]any) (map[string]any, json.RawMessage, error) {
	text, err := h.code.Call(ctx, script.Preprocess, request)
	if err != nil {
		return nil, nil, err
	}
	if err := h.checkReturned(script.Preprocess, text, "the request"); err != nil {
		return nil, nil, err
	}
	value, err := v2.ParseJSON(text)
	if err != nil {
		return nil, nil, h.misuse(script.Preprocess, "returned a value that cannot be read: %v", err)
	}
	changed, ok := value.(map[string]any)
	if !ok {
		return nil, nil, h.misuse(script.Preprocess, "must return the request, not %.40s", text)
	}
	if _, ok := changed["parameters"].(map[string]any); !ok && changed["parameters"] != nil {
		return nil, nil, h.misuse(script.Preprocess, `must leave a dict in request["parameters"]`)
	}
	return changed, text, nil
}

// remainingFields are the caller's fields that a hook has left in request. Those
// that it has added are its own notes, and no concern of the model's.
func remainingFields(sent v2.Parameters, request map[string]any) v2.Parameters {
	fields := v2.Parameters{}
	for name := range sent {
		if value, ok := request[name]; ok && name != "inputs" && name != "parameters" {
			fields[name] = value
		}
	}
	return fields
}
