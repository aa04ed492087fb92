package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
)

// Prepared is a model version that is ready to load, and the memory that it will take.
type Prepared struct {
	Name, Version string
	Needs         runtimes.Needs
}

// Prepare converts every model, loads none, and tells done of each. Unless outputDir
// is empty, it writes a repository of them there.
func (r *Registry) Prepare(ctx context.Context, outputDir string, done func(Prepared)) error {
	scan := r.rescan()
	var entries []*catalog.Entry
	var errs []error
	for source := range r.sources {
		entries = append(entries, entriesOf(scan, source)...)
		errs = append(errs, scan.Problems[source].Err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if len(entries) == 0 {
		return errors.New("the sources hold no model")
	}
	if outputDir == "" {
		return r.prepareAll(ctx, entries, "", done)
	}
	return folder.WriteWhole(outputDir, func(dir string) error {
		if err := r.prepareAll(ctx, entries, dir, done); err != nil {
			return err
		}
		path, data, err := r.catalog.ServerFile()
		if err != nil || path == "" {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return r.writeWithoutSecrets(dir, settings.ServerFile, data, info.Mode()&folder.EntrantsOf(filepath.Dir(path)))
	})
}

func (r *Registry) prepareAll(ctx context.Context, entries []*catalog.Entry, outputDir string, done func(Prepared)) error {
	var errs []error
	for _, entry := range entries {
		dir := outputDir
		// Triton takes a model's name and version from its folders.
		if dir != "" && (len(entries) > 1 || entry.Triton != nil) {
			dir = filepath.Join(dir, entry.Name, entry.Version)
		}
		if err := r.Guard(entry.Name, func() error { return r.prepare(ctx, entry, dir, done) }); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", Describe(entry.Name, entry.Version), err))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.Join(errs...)
}

func (r *Registry) prepare(ctx context.Context, entry *catalog.Entry, dir string, done func(Prepared)) error {
	if entry.Err != nil {
		return entry.Err
	}
	if secrets := entry.Settings.TritonSecrets(); len(secrets) > 0 && dir != "" {
		return fmt.Errorf("%s: %s is a secret, which would be copied with the file; remove it, and set HF_TOKEN for the Hub", settings.TritonFile, secrets[0])
	}
	stamp := stampOf(ctx, entry)
	p, err := r.plan(ctx, entry, stamp.spec(entry))
	if err != nil {
		return err
	}
	preparer, ok := p.Runtime.(runtimes.Preparer)
	if !ok {
		return fmt.Errorf("the %s runtime cannot prepare a model ahead of time", p.Runtime.Name())
	}
	if dir != "" {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := preparer.Prepare(ctx, p.Spec, dir); err != nil {
		return explained(ctx, p.Spec.Files, err)
	}
	needs, err := runtimes.SizeOf(ctx, p.Runtime, p.Spec)
	if err != nil {
		return err
	}
	done(Prepared{entry.Name, entry.Version, needs})
	if err := stamp.verify(ctx, entry); err != nil || dir == "" {
		return err
	}
	// A Python handler's folder is copied whole.
	if data, err := os.ReadFile(filepath.Join(dir, settings.ServerFile)); err == nil {
		if err := r.writeWithoutSecrets(dir, settings.ServerFile, data, fs.ModePerm); err != nil {
			return err
		}
	}
	if err := folder.Narrow(dir, stamp.files, stamp.tokenizer, stamp.handler); err != nil {
		return err
	}
	return r.writeSettings(entry, p.Spec, dir, entry.SidecarMode()&folder.Entrants(stamp.files))
}

func (r *Registry) writeSettings(entry *catalog.Entry, spec runtimes.Spec, dir string, allowed fs.FileMode) error {
	chosen := func(value string) string {
		if value == "auto" {
			return ""
		}
		return value
	}
	s := entry.Settings
	s.Name, s.Version, s.URI = entry.Name, entry.Version, "."
	s.Task, s.Device, s.DType = chosen(spec.Task), chosen(spec.Device), chosen(spec.DType)
	// A runtime may write the graph under its usual name instead of the chosen one.
	isWritten := func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && !info.IsDir()
	}
	if isWritten(entry.File) {
		s.URI = "./" + entry.File
	}
	// The tokenizer's files are now among the model's.
	s.Extra = maps.Clone(s.Extra)
	delete(s.Extra, settings.TokenizerKey)
	if file, ok := s.Extra["file"].(string); ok && !isWritten(file) {
		delete(s.Extra, "file")
	}
	data, err := s.Export()
	if err == nil {
		err = r.writeWithoutSecrets(dir, folder.SettingsFile, data, allowed)
	}
	if err != nil || entry.Triton == nil {
		return err
	}
	for _, name := range append(slices.Collect(maps.Values(entry.Triton.LabelFiles)), settings.TritonFile) {
		if err := writeFile(filepath.Dir(dir), name, entry.Sidecar(name), allowed); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) writeWithoutSecrets(dir, name string, data []byte, allowed fs.FileMode) error {
	data, removed, err := settings.WithoutSecrets(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(removed) > 0 {
		r.log.Warn("secrets were left out of the output", "file", name, "settings", strings.Join(removed, ", "))
	}
	return writeFile(dir, name, data, allowed)
}

// writeFile replaces a link rather than writing through it, since a runtime
// may have linked the source's own files into dir.
func writeFile(dir, name string, data []byte, allowed fs.FileMode) error {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, data, 0o400|0o644&allowed)
}
