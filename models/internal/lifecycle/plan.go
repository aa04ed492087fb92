package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Planner chooses the runtime for an entry, and what to ask of it. Its fields
// are documented with the repository's options.
type Planner struct {
	Runtimes            []runtimes.Runtime
	Handlers            runtimes.Handlers
	OpenHub             func(ctx context.Context, id string) (runtimes.Files, error)
	Task, Device, DType string
	Log                 *slog.Logger
}

// plan is an entry made ready for its runtime.
type plan struct {
	runtime runtimes.Runtime
	spec    runtimes.Spec
	ignored []string
}

// plan reads a local model's files through the stamp, which notes each one.
func (pl *Planner) plan(ctx context.Context, entry *catalog.Entry, stamp *stamp) (plan, error) {
	s := entry.Settings
	p := plan{ignored: slices.Clone(s.Ignored), spec: s.Spec}
	p.spec.Name, p.spec.Version, p.spec.File = entry.Name, entry.Version, entry.File
	p.spec.Task, p.spec.Device, p.spec.DType = cmp.Or(s.Task, pl.Task), pl.deviceFor(entry), cmp.Or(s.DType, pl.DType)
	if p.spec.Device != s.Device {
		p.spec.DeviceSetting = ""
	}
	var err error
	if p.spec.Labels, err = entry.Labels(); err != nil {
		return p, err
	}
	if s.Runtime != "" {
		if p.runtime = pl.runtimeNamed(s.Runtime); p.runtime == nil {
			return p, fmt.Errorf("%s: %s is not supported; the runtimes here are %s, so export the model for one and change or remove the setting",
				entry.Origin, s.RuntimeSetting, pl.runtimeNames())
		}
	}
	if p.spec.Files, err = pl.openFiles(ctx, stamp.files, entry.HubID); err != nil {
		return p, err
	}
	if stamp.tokenizer != nil || entry.TokenizerHubID != "" {
		if p.spec.Tokenizer, err = pl.openFiles(ctx, stamp.tokenizer, entry.TokenizerHubID); err != nil {
			return p, fmt.Errorf("%s: %w", settings.TokenizerKey, err)
		}
	}
	if stamp.handler != nil {
		p.spec.Handler = stamp.handler
	}
	if p.runtime, err = pl.chooseRuntime(ctx, p.spec, p.runtime); err != nil {
		return p, err
	}
	honoured := append(slices.Clip(p.runtime.Settings()), runtimes.HandlerSetting)
	if err := s.CheckExtra(honoured); err != nil {
		return p, fmt.Errorf("%s: %w", entry.Origin, err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Extra)) {
		if s.Extra[key] == nil || slices.Contains(honoured, key) {
			continue
		}
		p.ignored = append(p.ignored, s.ExtraName(key))
	}
	if len(p.ignored) > 0 {
		pl.Log.Warn("these settings have no effect here", "model", entry.Name, "version", entry.Version,
			"settings", strings.Join(p.ignored, ", "))
	}
	return p, nil
}

// deviceFor lets the settings override the server's device. But a setting that came
// from another server's GPU does not keep a model from running where the CPU is asked for.
func (pl *Planner) deviceFor(entry *catalog.Entry) string {
	s := entry.Settings
	if s.DeviceSetting == "" || !strings.HasPrefix(s.Device, "cuda") {
		return cmp.Or(s.Device, pl.Device)
	}
	switch {
	case strings.EqualFold(pl.Device, "cpu"):
		pl.Log.Warn("the model runs on the CPU, as --device says, though its settings ask for a GPU",
			"model", entry.Name, "version", entry.Version, "setting", s.DeviceSetting)
		return pl.Device
	case s.Device == "cuda" && strings.HasPrefix(pl.Device, "cuda"):
		return pl.Device
	}
	return s.Device
}

func (p plan) hasPython(ctx context.Context) bool {
	_, err := cmp.Or(p.spec.Handler, p.spec.Files).Stat(ctx, runtimes.PythonHandler)
	return err == nil
}

func (pl *Planner) openFiles(ctx context.Context, local *folder.Snapshot, hubID string) (runtimes.Files, error) {
	switch {
	case local != nil:
		return local, nil
	case pl.OpenHub == nil:
		return nil, fmt.Errorf("%s is not a local path, and this server does not use the Hub", hubID)
	default:
		return pl.OpenHub(ctx, hubID)
	}
}

// chooseRuntime takes named, unless that is nil or the model has a handler.
func (pl *Planner) chooseRuntime(ctx context.Context, spec runtimes.Spec, named runtimes.Runtime) (runtimes.Runtime, error) {
	plain := func() (runtimes.Runtime, error) {
		if named != nil {
			return named, nil
		}
		return pl.runtimeFor(ctx, spec)
	}
	if pl.Handlers != nil {
		return pl.Handlers(ctx, spec, plain)
	}
	if err := refuseHandler(ctx, spec); err != nil {
		return nil, err
	}
	return plain()
}

// refuseHandler keeps a model from serving without a handler that nothing here can run.
func refuseHandler(ctx context.Context, spec runtimes.Spec) error {
	if spec.Extra[runtimes.HandlerSetting] == "none" {
		return nil
	}
	files := cmp.Or(spec.Handler, spec.Files)
	for _, name := range []string{runtimes.StarlarkHandler, runtimes.PythonHandler} {
		if _, err := files.Stat(ctx, name); err == nil {
			return fmt.Errorf("%s has a %s, but models.Options.Handlers is not set; set it to handler.New(host, options), "+
				"whose Ignore option serves models without their handlers", files, name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (pl *Planner) runtimeFor(ctx context.Context, spec runtimes.Spec) (runtimes.Runtime, error) {
	// A graph that was singled out is served as tensors unless a task is asked for.
	if spec.File != "" && (spec.Task == "" || spec.Task == "auto") {
		if runtime := pl.recognize([]string{spec.File}); runtime != nil {
			return runtime, nil
		}
	}
	names, err := spec.Files.List(ctx)
	if err != nil {
		return nil, err
	}
	if runtime := pl.recognize(names); runtime != nil {
		return runtime, nil
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is empty", spec.Files)
	}
	if what := catalog.Unserved(names); what != "" {
		return nil, fmt.Errorf("%s holds %s", spec.Files, what)
	}
	return nil, fmt.Errorf("%s holds no model that a runtime (%s) can load: it needs an .onnx file, or config.json with its weights, but has %s",
		spec.Files, pl.runtimeNames(), SomeOf(names))
}

// explained says what the files are, if that is why their runtime refused them.
func explained(ctx context.Context, files runtimes.Files, refusal error) error {
	if v2.KindOf(refusal) != v2.Invalid {
		return refusal
	}
	if names, err := files.List(ctx); err == nil && catalog.Unserved(names) != "" {
		return fmt.Errorf("%s holds %s (%w)", files, catalog.Unserved(names), refusal)
	}
	return refusal
}

func (pl *Planner) recognize(files []string) runtimes.Runtime {
	for _, runtime := range pl.Runtimes {
		if runtime.Recognizes(files) {
			return runtime
		}
	}
	return nil
}

func (pl *Planner) runtimeNamed(name string) runtimes.Runtime {
	for _, runtime := range pl.Runtimes {
		if runtime.Name() == name {
			return runtime
		}
	}
	return nil
}

func (pl *Planner) runtimeNames() string {
	var names []string
	for _, runtime := range pl.Runtimes {
		names = append(names, runtime.Name())
	}
	return strings.Join(names, ", ")
}
