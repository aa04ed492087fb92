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
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/models/internal/sniff"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// plan is an entry made ready for its runtime.
type plan struct {
	runtime runtimes.Runtime
	spec    runtimes.Spec
	ignored []string
}

// plan reads a local model's files through the stamp, which notes each one.
func (r *Repository) plan(ctx context.Context, entry *catalog.Entry, stamp *stamp) (plan, error) {
	s := entry.Settings
	p := plan{ignored: slices.Clone(s.Ignored), spec: s.Spec}
	p.spec.Name, p.spec.Version, p.spec.File, p.spec.Labels = entry.Name, entry.Version, entry.File, entry.Labels()
	p.spec.Task, p.spec.Device, p.spec.DType = cmp.Or(s.Task, r.options.Task), r.deviceFor(entry), cmp.Or(s.DType, r.options.DType)
	if p.spec.Device != s.Device {
		p.spec.DeviceSetting = ""
	}
	var err error
	if s.Runtime != "" {
		if p.runtime = r.runtimeNamed(s.Runtime); p.runtime == nil {
			return p, fmt.Errorf("%s: %s is not supported; the runtimes here are %s, so export the model for one and change or remove the setting",
				entry.Origin, s.RuntimeSetting, r.runtimeNames())
		}
	}
	if p.spec.Files, err = r.openFiles(ctx, stamp.files, entry.HubID); err != nil {
		return p, err
	}
	if stamp.tokenizer != nil || entry.TokenizerHubID != "" {
		if p.spec.Tokenizer, err = r.openFiles(ctx, stamp.tokenizer, entry.TokenizerHubID); err != nil {
			return p, fmt.Errorf("%s: %w", settings.TokenizerKey, err)
		}
	}
	if stamp.handler != nil {
		p.spec.Handler = stamp.handler
	}
	if p.runtime, err = r.chooseRuntime(ctx, p.spec, p.runtime); err != nil {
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
		r.log.Warn("these settings have no effect here", "model", entry.Name, "version", entry.Version,
			"settings", strings.Join(p.ignored, ", "))
	}
	return p, nil
}

func (p plan) hasPython(ctx context.Context) bool {
	_, err := cmp.Or(p.spec.Handler, p.spec.Files).Stat(ctx, runtimes.PythonHandler)
	return err == nil
}

func (r *Repository) openFiles(ctx context.Context, local *folder.Snapshot, hubID string) (runtimes.Files, error) {
	switch {
	case local != nil:
		return local, nil
	case r.options.OpenHub == nil:
		return nil, fmt.Errorf("%s is not a local path, and this server does not use the Hub", hubID)
	default:
		return r.options.OpenHub(ctx, hubID)
	}
}

// chooseRuntime takes named, unless that is nil or the model has a handler.
func (r *Repository) chooseRuntime(ctx context.Context, spec runtimes.Spec, named runtimes.Runtime) (runtimes.Runtime, error) {
	plain := func() (runtimes.Runtime, error) {
		if named != nil {
			return named, nil
		}
		return r.runtimeFor(ctx, spec)
	}
	if r.options.Handlers != nil {
		return r.options.Handlers(ctx, spec, plain)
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

func (r *Repository) runtimeFor(ctx context.Context, spec runtimes.Spec) (runtimes.Runtime, error) {
	// A graph that was singled out is served as tensors unless a task is asked for.
	if spec.File != "" && (spec.Task == "" || spec.Task == "auto") {
		if runtime := r.recognize([]string{spec.File}); runtime != nil {
			return runtime, nil
		}
	}
	names, err := spec.Files.List(ctx)
	if err != nil {
		return nil, err
	}
	if runtime := r.recognize(names); runtime != nil {
		return runtime, nil
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is empty", spec.Files)
	}
	if what := sniff.Unserved(names); what != "" {
		return nil, fmt.Errorf("%s holds %s", spec.Files, what)
	}
	return nil, fmt.Errorf("%s holds no model that a runtime (%s) can load: it needs an .onnx file, or config.json with its weights, but has %s",
		spec.Files, r.runtimeNames(), someOf(names))
}

// explained says what the files are, if that is why their runtime refused them.
func explained(ctx context.Context, files runtimes.Files, refusal error) error {
	if v2.KindOf(refusal) != v2.Invalid {
		return refusal
	}
	if names, err := files.List(ctx); err == nil && sniff.Unserved(names) != "" {
		return fmt.Errorf("%s holds %s (%w)", files, sniff.Unserved(names), refusal)
	}
	return refusal
}

func (r *Repository) recognize(files []string) runtimes.Runtime {
	for _, runtime := range r.options.Runtimes {
		if runtime.Recognizes(files) {
			return runtime
		}
	}
	return nil
}

func (r *Repository) runtimeNamed(name string) runtimes.Runtime {
	for _, runtime := range r.options.Runtimes {
		if runtime.Name() == name {
			return runtime
		}
	}
	return nil
}

func (r *Repository) runtimeNames() string {
	var names []string
	for _, runtime := range r.options.Runtimes {
		names = append(names, runtime.Name())
	}
	return strings.Join(names, ", ")
}
