package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/ensemble"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
)

// plan is the repository's [lifecycle.Planner].
func (r *Repository) plan(ctx context.Context, entry *catalog.Entry, spec runtimes.Spec) (lifecycle.Plan, error) {
	o, s := &r.options, entry.Settings
	p := lifecycle.Plan{Ignored: slices.Clone(s.Ignored), Spec: spec}
	var err error
	if p.Spec.Labels, err = entry.Labels(); err != nil {
		return p, err
	}
	if len(s.Steps) > 0 {
		p.Runtime = ensemble.Runtime{Steps: s.Steps, Registry: r.registry, Call: r.callStep}
	} else if s.Runtime != "" {
		if p.Runtime = o.runtimeNamed(s.Runtime); p.Runtime == nil {
			return p, fmt.Errorf("%s: %s is not supported; the runtimes here are %s, so export the model for one and change or remove the setting",
				entry.Origin, s.RuntimeSetting, o.runtimeNames())
		}
	}
	if p.Spec, err = o.complete(ctx, entry, p.Spec); err != nil {
		return p, err
	}
	if err := r.planBase(ctx, entry, &p); err != nil {
		return p, err
	}
	if p.Runtime, err = o.chooseRuntime(ctx, p.Spec, p.Runtime); err != nil {
		return p, err
	}
	honoured := append(slices.Clip(p.Runtime.Settings()), runtimes.HandlerSetting)
	if err := s.CheckExtra(honoured); err != nil {
		return p, fmt.Errorf("%s: %w", entry.Origin, err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Extra)) {
		if s.Extra[key] == nil || slices.Contains(honoured, key) {
			continue
		}
		p.Ignored = append(p.Ignored, s.ExtraName(key))
	}
	if len(p.Ignored) > 0 {
		o.Logger.Warn("these settings have no effect here", "model", entry.Name, "version", entry.Version,
			"settings", strings.Join(p.Ignored, ", "))
	}
	return p, nil
}

// complete adds the server's defaults, and the files that are on the Hub.
func (o *Options) complete(ctx context.Context, entry *catalog.Entry, spec runtimes.Spec) (_ runtimes.Spec, err error) {
	s := entry.Settings
	spec.Task, spec.Device, spec.DType = cmp.Or(s.Task, o.Task), o.deviceFor(entry), cmp.Or(s.DType, o.DType)
	if spec.Device != s.Device {
		spec.DeviceSetting = ""
	}
	if spec.Files, err = o.openFiles(ctx, spec.Files, entry.HubID); err != nil {
		return spec, err
	}
	if spec.Tokenizer != nil || entry.TokenizerHubID != "" {
		if spec.Tokenizer, err = o.openFiles(ctx, spec.Tokenizer, entry.TokenizerHubID); err != nil {
			return spec, fmt.Errorf("%s: %w", settings.TokenizerKey, err)
		}
	}
	return spec, nil
}

// deviceFor lets the settings override the server's device. But a setting that came
// from another server's GPU does not keep a model from running where the CPU is asked for.
func (o *Options) deviceFor(entry *catalog.Entry) string {
	s := entry.Settings
	if s.DeviceSetting == "" || !strings.HasPrefix(s.Device, "cuda") {
		return cmp.Or(s.Device, o.Device)
	}
	switch {
	case strings.EqualFold(o.Device, "cpu"):
		o.Logger.Warn("the model runs on the CPU, as --device says, though its settings ask for a GPU",
			"model", entry.Name, "version", entry.Version, "setting", s.DeviceSetting)
		return o.Device
	case s.Device == "cuda" && strings.HasPrefix(o.Device, "cuda"):
		return o.Device
	}
	return s.Device
}

func (o *Options) openFiles(ctx context.Context, local runtimes.Files, hubID string) (runtimes.Files, error) {
	switch {
	case local != nil:
		return local, nil
	case o.OpenHub == nil:
		return nil, fmt.Errorf("%s is not a local path, and this server does not use the Hub", hubID)
	default:
		return o.OpenHub(ctx, hubID)
	}
}

// chooseRuntime takes named, unless that is nil or the model has a handler.
func (o *Options) chooseRuntime(ctx context.Context, spec runtimes.Spec, named runtimes.Runtime) (runtimes.Runtime, error) {
	plain := func() (runtimes.Runtime, error) {
		if named != nil {
			return named, nil
		}
		return o.runtimeFor(ctx, spec)
	}
	if o.Handlers != nil {
		return o.Handlers(ctx, spec, plain)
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

func (o *Options) runtimeFor(ctx context.Context, spec runtimes.Spec) (runtimes.Runtime, error) {
	// A graph that was singled out is served as tensors unless a task is asked for.
	if spec.File != "" && (spec.Task == "" || spec.Task == "auto") {
		if runtime := o.recognize([]string{spec.File}); runtime != nil {
			return runtime, nil
		}
	}
	names, err := spec.Files.List(ctx)
	if err != nil {
		return nil, err
	}
	if runtime := o.recognize(names); runtime != nil {
		return runtime, nil
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is empty", spec.Files)
	}
	if slices.Contains(names, runtimes.PythonModel) {
		return nil, fmt.Errorf(`%s has a %s; to run it as Triton does, give it a config.pbtxt with backend: "python" that lists its tensors`, spec.Files, runtimes.PythonModel)
	}
	if what := catalog.Unserved(names); what != "" {
		return nil, fmt.Errorf("%s holds %s", spec.Files, what)
	}
	return nil, fmt.Errorf("%s holds no model that a runtime (%s) can load: it needs an .onnx file, or config.json with its weights, but has %s",
		spec.Files, o.runtimeNames(), lifecycle.SomeOf(names))
}

func (o *Options) recognize(files []string) runtimes.Runtime {
	for _, runtime := range o.Runtimes {
		if runtime.Recognizes(files) {
			return runtime
		}
	}
	return nil
}

func (o *Options) runtimeNamed(name string) runtimes.Runtime {
	for _, runtime := range o.Runtimes {
		if runtime.Name() == name {
			return runtime
		}
	}
	return nil
}

func (o *Options) runtimeNames() string {
	var names []string
	for _, runtime := range o.Runtimes {
		names = append(names, runtime.Name())
	}
	return strings.Join(names, ", ")
}
