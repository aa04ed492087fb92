package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// declared finds every model-settings.json at or below p.
func (w *walker) declared(p *place) []*Entry {
	var below []*Entry
	isWrapped := p.has(folder.SettingsFile) && p.has(settings.TritonFile)
	for _, sub := range p.Folders {
		if _, isVersion := versionNumber(sub.Name); !isVersion || !isWrapped {
			below = append(below, w.declared(w.open(p, sub))...)
		}
	}
	if !p.has(folder.SettingsFile) {
		w.noteStray(p)
		return below
	}
	entry := &Entry{Name: p.name, Origin: p.label}
	if _, numbered := versionNumber(p.name); numbered && p.parent != nil {
		entry.Name, entry.Version = p.parent.name, p.name
	}
	if w.readSettings(entry, p); entry.Err != nil {
		return append(below, entry)
	}
	s := &entry.Settings
	entry.Name, entry.Version, entry.named = cmp.Or(s.Name, entry.Name), cmp.Or(s.Version, entry.Version), s.Name != ""
	if p.parent == nil {
		s.Pretrained = cmp.Or(s.Pretrained, w.env.Pretrained)
	}
	// Triton's settings need a version that it would accept.
	if _, isNumbered := versionNumber(entry.Version); isWrapped && (isNumbered || w.isLeftToVersions(entry, p)) {
		return append(below, w.wrapped(entry, p)...)
	}
	if s.URI == "" && s.Pretrained == "" && len(below) == 0 && !w.holdsFiles(p) && w.isVersioned(p) {
		return w.numbered(p, nil, entry)
	}
	w.locate(entry, p)
	w.attachHandler(entry, p)
	return append(below, entry)
}

// wrapped serves a Triton model's folder under the name that a model-settings.json
// in it gives. Seldon's agent copies such a folder whole to NAME_1/1.
func (w *walker) wrapped(entry *Entry, p *place) []*Entry {
	config, err := w.readConfig(entry, p)
	if err != nil {
		entry.Err = fmt.Errorf("%s: %w", filepath.Join(p.label, settings.TritonFile), err)
		return []*Entry{entry}
	}
	config.Name = ""
	if w.isLeftToVersions(entry, p) {
		return w.numbered(p, &config, entry)
	}
	entry.Triton = &config
	w.version(entry, p, &config)
	w.attachHandler(entry, p)
	return []*Entry{entry}
}

// isAgentsCopy reports whether a folder with a config.pbtxt is a version of its parent, not a model named by a number.
func (p *place) isAgentsCopy() bool {
	_, isNumbered := versionNumber(p.name)
	return isNumbered && p.parent != nil && p.has(folder.SettingsFile)
}

// isLeftToVersions reports whether p has numbered folders, and its settings point to no other files.
func (w *walker) isLeftToVersions(entry *Entry, p *place) bool {
	return !entry.Settings.PointsElsewhere() && len(p.versions()) > 0 && !w.holdsFiles(p)
}

func (w *walker) readSettings(entry *Entry, p *place) {
	data, err := w.read(entry, p, folder.SettingsFile)
	if err == nil {
		entry.Settings, err = settings.ParseModel(data, w.env)
	}
	if err != nil {
		// A bad value elsewhere in the file leaves the name readable.
		entry.Name, entry.named = cmp.Or(entry.Settings.Name, entry.Name), entry.Settings.Name != ""
		entry.Err, entry.unreadable = fmt.Errorf("%s: %w", filepath.Join(p.label, folder.SettingsFile), err), true
	}
}

// locate finds the files that the settings in p point to.
func (w *walker) locate(entry *Entry, p *place) {
	key, target := entry.Settings.LocationKey(), cmp.Or(entry.Settings.Pretrained, entry.Settings.URI)
	mayBeOnHub := entry.Settings.Pretrained != "" || entry.Settings.Runtime == "huggingface"
	if id := entry.Settings.DefaultModel(); target == "" && mayBeOnHub && id != "" && w.holdsOnlySettings(p) {
		entry.HubID = id
		return
	}
	if target == "" {
		entry.Files = w.files(p)
		return
	}
	// Settings saved on Windows separate folders with backslashes.
	local := strings.ReplaceAll(strings.TrimPrefix(target, "file://"), `\`, "/")
	err := errors.New("a URL cannot be fetched; put the files in the repository")
	if !isRemote(local) {
		err = w.locateIn(entry, p, local)
	}
	if errors.Is(err, fs.ErrNotExist) {
		if mayBeOnHub && isHubID(p.dir, target) {
			entry.HubID = target
			return
		}
		// MLServer hands pretrained_model to transformers, which reads it from the
		// working folder, and that is usually the repository.
		top := p
		for top.parent != nil {
			top = top.parent
		}
		if mayBeOnHub && w.locateIn(entry, top, local) == nil {
			return
		}
	}
	if err != nil {
		entry.Err = fmt.Errorf("%s: %s %.200q: %w", filepath.Join(p.label, folder.SettingsFile), key, target, err)
	}
}

// holdsOnlySettings keeps a model that is half copied from being taken for none.
func (w *walker) holdsOnlySettings(p *place) bool {
	isModelFile := func(name string) bool {
		return name != folder.SettingsFile && name != settings.ServerFile && !strings.HasPrefix(name, "handler.") &&
			!strings.HasPrefix(strings.ToUpper(name), "README")
	}
	return !slices.ContainsFunc(p.Files, isModelFile) && !w.isVersioned(p)
}

func (w *walker) locateIn(entry *Entry, p *place, target string) error {
	dir, info, err := w.root.Resolve(p.dir, target)
	if err != nil {
		return err
	}
	label := target
	if !filepath.IsAbs(target) {
		label = filepath.Join(p.label, target)
	}
	if !info.IsDir() {
		// The file's neighbours are those of its name, not of a link's target.
		path, _ := w.root.Locate(p.dir, target)
		if dir, _, err = w.root.Resolve(p.dir, filepath.Dir(path)); err != nil {
			return err
		}
		entry.File = filepath.Base(path)
	}
	shared := entry.File != "" && (dir != p.dir || slices.ContainsFunc(p.graphs(), func(name string) bool { return name != entry.File }))
	entry.Files = &folder.Files{Root: w.root, Dir: dir, Label: label, Shared: shared}
	return nil
}
