package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// versionNumber refuses leading zeros, as Triton does.
func versionNumber(name string) (int64, bool) {
	n, err := strconv.ParseInt(name, 10, 64)
	return n, err == nil && n >= 0 && strconv.FormatInt(n, 10) == name
}

func (p *place) versions() map[int64]folder.Subfolder {
	versions := map[int64]folder.Subfolder{}
	for _, sub := range p.Folders {
		if n, ok := versionNumber(sub.Name); ok {
			versions[n] = sub
		}
	}
	return versions
}

// isVersioned tells Triton's layout from other numbered folders, such as years
// of logs. Triton calls a model's file model.*, whatever its backend.
func (w *walker) isVersioned(p *place) bool {
	isModel := func(name string) bool { return strings.HasPrefix(name, "model.") }
	for _, sub := range p.versions() {
		version := w.open(p, sub)
		if w.holdsFiles(version) || slices.ContainsFunc(version.Files, isModel) ||
			slices.ContainsFunc(version.Folders, func(sub folder.Subfolder) bool { return isModel(sub.Name) }) {
			return true
		}
	}
	return false
}

// triton finds the versions of a model with a config.pbtxt.
func (w *walker) triton(p *place) []*Entry {
	base := &Entry{Name: p.name, Origin: p.label, Settings: w.env.Model()}
	config, err := w.readConfig(base, p)
	if err != nil {
		base.Err, base.unreadable = fmt.Errorf("%s: %w", filepath.Join(p.label, settings.TritonFile), err), true
	} else if p.has(folder.SettingsFile) {
		w.readSettings(base, p)
	}
	// In a repository the folder gives the name, as it does for Triton.
	if p.parent == nil && config.Name != "" {
		base.Name, base.named = config.Name, true
	}
	if entries := w.numbered(p, &config, base); len(entries) > 0 {
		return entries
	}
	// Triton wants an empty numbered folder, but git and object stores drop those.
	if config.IsEnsemble() && base.Err == nil {
		base.Version, base.Triton, base.Settings = "1", &config, config.Over(base.Settings)
		w.ensemble(base, p)
		return []*Entry{base}
	}
	base.Err = cmp.Or(base.Err, fmt.Errorf("%s has no version to serve: put the model in a numbered folder, such as 1/%s", p.label, defaultGraph))
	return []*Entry{base}
}

func (w *walker) readConfig(base *Entry, p *place) (settings.Triton, error) {
	data, err := w.read(base, p, settings.TritonFile)
	if err != nil {
		return settings.Triton{}, err
	}
	config, err := settings.ParseTriton(data)
	if err != nil {
		return config, err
	}
	if config.Filename != "" && !filepath.IsLocal(config.Filename) {
		return config, fmt.Errorf("default_model_filename %.200q leads outside the model's folder", config.Filename)
	}
	for _, file := range slices.Compact(slices.Sorted(maps.Values(config.LabelFiles))) {
		if !filepath.IsLocal(file) {
			return config, fmt.Errorf("label_filename %.200q leads outside the model's folder", file)
		}
		if _, err := w.read(base, p, file); err != nil {
			return config, fmt.Errorf("label_filename %.200q: %w", file, err)
		}
	}
	return config, nil
}

// numbered makes a copy of base for each version that the policy wants.
// config is nil without a config.pbtxt.
func (w *walker) numbered(p *place, config *settings.Triton, base *Entry) []*Entry {
	versions, policy := p.versions(), cmp.Or(config, &settings.Triton{})
	var entries []*Entry
	for _, n := range policy.Versions(slices.Collect(maps.Keys(versions))) {
		entry := *base
		entry.Version, entry.Triton = strconv.FormatInt(n, 10), config
		entry.Origin = filepath.Join(p.label, entry.Version)
		if sub, ok := versions[n]; !ok {
			entry.Err = cmp.Or(entry.Err, fmt.Errorf("%s does not exist, but version_policy asks for it", entry.Origin))
		} else if entry.Err == nil {
			version := w.open(p, sub)
			w.version(&entry, version, policy)
			w.attachHandler(&entry, version, p)
		}
		entries = append(entries, &entry)
	}
	return entries
}

// version fills in an entry from its numbered folder.
func (w *walker) version(entry *Entry, p *place, config *settings.Triton) {
	if entry.Settings.PointsElsewhere() {
		entry.Settings.Ignored = append(slices.Clip(entry.Settings.Ignored), entry.Settings.LocationKey())
	}
	entry.Settings.URI, entry.Settings.Pretrained = "", ""
	if p.has(folder.SettingsFile) {
		// Seldon copies an artifact whole, with the name it had before.
		name, named := entry.Name, entry.named
		w.readSettings(entry, p)
		entry.Name, entry.named = name, named
	}
	entry.Settings = config.Over(entry.Settings)
	if entry.Err != nil {
		return
	}
	if config.Name != "" && config.Name != entry.Name {
		entry.Settings.Ignored = append(entry.Settings.Ignored, "name")
	}
	if config.IsEnsemble() {
		w.ensemble(entry, p, p.parent)
		return
	}
	if entry.Settings.URI != "" || entry.Settings.Pretrained != "" {
		w.locate(entry, p)
		return
	}
	entry.Files = w.files(p)
	if config.IsPython() {
		entry.File = filepath.ToSlash(config.Filename)
		return
	}
	if config.Filename == "" && p.has(huggingFaceFile) && entry.Settings.Runtime != "onnx" {
		return
	}
	graph := cmp.Or(config.Filename, defaultGraph)
	dir, info, err := w.root.Resolve(p.dir, graph)
	switch {
	case errors.Is(err, fs.ErrNotExist) && config.Filename == "":
		// The runtime looks for a graph by another name.
	case err != nil:
		entry.Err = fmt.Errorf("%s: %w", filepath.Join(p.label, graph), err)
	case info.IsDir():
		// A graph with external data is a folder that holds model.onnx.
		entry.Files.Dir, entry.Files.Label, entry.File = dir, filepath.Join(p.label, graph), defaultGraph
	default:
		entry.File = filepath.ToSlash(filepath.Clean(graph))
	}
}

// ensemble gives an entry the first of its folders, though no file there is its own.
func (w *walker) ensemble(entry *Entry, places ...*place) {
	entry.Files = w.files(places[0])
	entry.Files.Shared = true
	if i := slices.IndexFunc(places, (*place).hasHandler); i >= 0 {
		entry.Err = fmt.Errorf("%s has a handler, which an ensemble cannot have; move it to the folder of one of the steps", places[i].label)
	}
}
