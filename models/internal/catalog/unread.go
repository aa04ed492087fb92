package catalog

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

var looksLikeSettings = regexp.MustCompile(`(?i)^(model[-_. ]?settings?\.(json|ya?ml)|settings\.json|.*\.pbtxt|config\.pb)(\.txt)?$`)

// unread has a note for each settings file that applies to none of the entries.
// readsServerFile is false once an earlier source has had a settings.json.
func (w *walker) unread(entries []*Entry, readsServerFile bool) (notes []string) {
	// byFolder has an entry under its own folder, and under that of its fellow versions.
	byFolder := map[string][]*Entry{}
	for _, e := range entries {
		byFolder[e.Origin] = append(byFolder[e.Origin], e)
		if e.Version != "" {
			byFolder[filepath.Dir(e.Origin)] = append(byFolder[filepath.Dir(e.Origin)], e)
		}
	}
	seen := map[string]bool{}
	for _, p := range w.withSettings {
		own := byFolder[p.label]
		_, isVersion := versionNumber(p.name)
		isOtherVersion := isVersion && len(own) == 0 && p.parent != nil && len(byFolder[p.parent.label]) > 0
		// A model that cannot load has said why.
		if seen[p.dir] || isOtherVersion || slices.ContainsFunc(own, func(e *Entry) bool { return e.Err != nil }) {
			continue
		}
		seen[p.dir] = true
		for _, name := range p.Files {
			isServers := name == settings.ServerFile && p.parent == nil && readsServerFile
			if looksLikeSettings.MatchString(name) && !isServers && !w.isApplied(p, name, own) {
				notes = append(notes, fmt.Sprintf("%s has no effect: %s", filepath.Join(p.label, name), whyUnread(name)))
			}
		}
	}
	return notes
}

// isApplied also holds for a copy of a file that is, which Seldon's agent leaves beside a version.
func (w *walker) isApplied(p *place, name string, entries []*Entry) bool {
	for _, e := range entries {
		// Of two files with one name, the later has replaced the earlier.
		for _, sidecar := range slices.Backward(e.Sidecars) {
			if sidecar.Name != name {
				continue
			}
			if sidecar.dir == p.dir {
				return true
			}
			if data, err := w.root.ReadFile(p.dir, name); err == nil && bytes.Equal(data, sidecar.Data) {
				return true
			}
			break
		}
	}
	return false
}

func whyUnread(name string) string {
	switch name {
	case settings.TritonFile:
		return "it belongs in a model's own folder, beside its numbered versions"
	case folder.SettingsFile:
		return "a model reads one such file, from its version's folder or else from its own, and none from a Hub snapshot"
	case settings.ServerFile:
		return "the server reads one such file, from the top of the first source that has one"
	}
	return fmt.Sprintf("a model's settings must be named exactly %s or %s", folder.SettingsFile, settings.TritonFile)
}

// unreadBeside has a note for each of a model's settings files beside a source that is one file.
func unreadBeside(file string) (notes []string) {
	for _, name := range []string{folder.SettingsFile, settings.TritonFile} {
		if path := filepath.Join(filepath.Dir(file), name); exists(path) {
			notes = append(notes, fmt.Sprintf("%s has no effect: the source is the file %s; name its folder instead", path, filepath.Base(file)))
		}
	}
	return notes
}
