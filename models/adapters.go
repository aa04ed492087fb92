package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/textfile"
	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

var _ codecs.AdapterLoader = (*Repository)(nil)

// planBase finds the base of an adapter, whose device and dtype are the adapter's unless that has its own.
func (r *Repository) planBase(ctx context.Context, entry *catalog.Entry, p *lifecycle.Plan) error {
	// The runtime says what is wrong with files that cannot be listed.
	if names, _ := p.Spec.Files.List(ctx); !runtimes.IsAdapter(names) {
		return nil
	}
	named, revision, err := readBaseName(ctx, p.Spec.Files)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", p.Spec.Files, runtimes.AdapterConfig, err)
	}
	if p.Base, err = r.registry.FindBase(entry, named, revision); err != nil {
		return fmt.Errorf("%s: %w", p.Spec.Files, err)
	}
	base := *p.Base
	// The Hub's branch may have moved on since the base was loaded.
	if in := r.registry.Serving(base.Name, base.Version); in != nil && in.Commit != "" && in.Location == base.HubID {
		id, _, _ := strings.Cut(base.HubID, "@")
		base.HubID = id + "@" + in.Commit
	}
	spec, err := r.options.complete(ctx, &base, lifecycle.SpecOf(ctx, &base))
	if err != nil {
		return fmt.Errorf("its base model, %.200q: %w", named, err)
	}
	p.Spec.Base, p.Spec.DType = &runtimes.Base{Spec: spec, IsSource: !base.IsAdopted()}, cmp.Or(entry.Settings.DType, spec.DType)
	if entry.Settings.Device == "" {
		p.Spec.Device = spec.Device
	}
	return nil
}

func readBaseName(ctx context.Context, files runtimes.Files) (name, revision string, _ error) {
	const maxBytes = 1 << 20
	if info, err := files.Stat(ctx, runtimes.AdapterConfig); err != nil {
		return "", "", err
	} else if info.Size > maxBytes {
		return "", "", errors.New("the file is over 1 MiB, which no adapter's options are")
	}
	local, err := files.Fetch(ctx, runtimes.AdapterConfig)
	if err != nil {
		return "", "", err
	}
	data, err := os.ReadFile(local)
	if err == nil {
		data, err = textfile.Decode(data)
	}
	var config struct {
		Base     string `json:"base_model_name_or_path"`
		Revision string `json:"revision"`
	}
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err == nil && config.Base == "" {
		err = errors.New("base_model_name_or_path is not set; set it to the base model's Hub id, or to the name that it is served under")
	}
	return config.Base, config.Revision, err
}

// LoadAdapter implements [codecs.AdapterLoader]. As with [Repository.LoadModel], the files
// come only from the sources, so location is only ever a key into them.
func (r *Repository) LoadAdapter(ctx context.Context, name, location string, replaces bool) error {
	if err := r.checkControl("load", nil); err != nil {
		return err
	}
	scan := r.registry.Scan()
	entry := scan.Locate(location)
	if entry == nil {
		return v2.Errorf(v2.NotFound, "no adapter at %.200q is among the server's sources; put its folder in the model repository, and give that path", location)
	}
	if err := r.checkIsAdapter(ctx, entry); err != nil {
		return err
	}
	switch named := scan.Models[name]; {
	case named != nil && !named[0].IsAlias && name != entry.Name:
		return v2.Errorf(v2.Invalid, "%s is another model in the repository; choose another name", lifecycle.Describe(name, ""))
	case r.registry.Serving(name, "") != nil && !replaces:
		return v2.Errorf(v2.Invalid, "%s is loaded already; set load_inplace to replace it", lifecycle.Describe(name, ""))
	case name == entry.Name:
		return r.registry.Load(ctx, name)
	case named == nil && r.registry.Serving(name, "") != nil && r.registry.Serving(name, "").Base == "":
		return v2.Errorf(v2.Invalid, "%s is not an adapter; choose another name", lifecycle.Describe(name, ""))
	}
	before, err := r.catalog.Alias(name, entry.Origin)
	if err != nil {
		return v2.Errorf(v2.Invalid, "%w", err)
	}
	// The load goes on if the caller gives up, and then so must its name.
	if err = r.registry.Load(ctx, name); err != nil && ctx.Err() == nil {
		_, _ = r.catalog.Alias(name, before) // It was accepted before.
		r.registry.Scan()
	}
	return err
}

func (r *Repository) checkIsAdapter(ctx context.Context, entry *catalog.Entry) error {
	files, err := r.options.openFiles(ctx, lifecycle.SpecOf(ctx, entry).Files, entry.HubID)
	if err != nil {
		return err
	}
	names, err := files.List(ctx)
	if err == nil && !runtimes.IsAdapter(names) {
		return v2.Errorf(v2.Invalid, "%s is not an adapter; load it with the repository API", lifecycle.Describe(entry.Name, ""))
	}
	return err
}

// UnloadAdapter implements [codecs.AdapterLoader].
func (r *Repository) UnloadAdapter(ctx context.Context, name string) error {
	if err := r.checkControl("unload", nil); err != nil {
		return err
	}
	if in := r.registry.Serving(name, ""); in == nil || in.Base == "" {
		return v2.Errorf(v2.NotFound, "no adapter named %.100q is loaded", name)
	}
	_, _ = r.catalog.Alias(name, "") // Removing one cannot fail.
	err := r.registry.Unload(ctx, name)
	r.registry.Scan()
	return err
}

// withoutDependents leaves of some models those that a route with no name may mean. Loading an
// adapter must not change that route's model, and unloading a base must not take its hooks away.
func (r *Repository) withoutDependents(names []string) []string {
	names = slices.DeleteFunc(names, r.registry.HasDeclaredBase)
	chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		in := r.registry.Serving(name, "")
		return in != nil && in.IsAdopted()
	})
	if len(chosen) == 0 {
		return names
	}
	return chosen
}
