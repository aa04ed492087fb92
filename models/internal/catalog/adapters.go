package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/realpath"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// noSource is the Source of a base model that only an adapter names.
	noSource = -1
	// maxAliases bounds what callers can add to a scan.
	maxAliases = 4096
)

// IsAdopted is true of a base model that no source declares.
func (e *Entry) IsAdopted() bool { return e.Source == noSource }

// entries are by name, and then from the newest version.
func (s *Scan) entries() (all []*Entry) {
	for _, name := range slices.Sorted(maps.Keys(s.Models)) {
		all = append(all, s.Models[name]...)
	}
	return all
}

// FindBase looks among a scan's models for the one that an adapter names. Failing that,
// it returns one from the Hub, which later scans have only after [Catalog.Adopt].
// A path is only compared, since an adapter's file must not reach beyond the sources.
func (c *Catalog) FindBase(scan *Scan, adapter *Entry, named, revision string) (*Entry, error) {
	var dirs []string
	if dir, err := realpath.Of(absolute(".", named)); err == nil {
		dirs = append(dirs, dir)
	}
	if adapter.Files != nil {
		dirs = append(dirs, absolute(adapter.Files.Dir, named))
	}
	id := named
	if revision != "" && revision != "main" {
		id += "@" + revision
	}
	// cachedAs is the Hub id of a snapshot in the Hub's cache, or empty.
	cachedAs := func(e *Entry) string {
		if e.Files == nil || folder.CachedRepository(e.Files.Dir) == "" {
			return ""
		}
		return strings.ReplaceAll(strings.TrimPrefix(filepath.Base(folder.CachedRepository(e.Files.Dir)), "models--"), "--", "/")
	}
	isSame := func(e *Entry) bool {
		if e.Files != nil {
			return slices.Contains(dirs, e.Files.Dir) || cachedAs(e)+"@"+filepath.Base(e.Files.Dir) == id
		}
		return e.HubID == id
	}
	// An adapter that names no revision takes the operator's.
	isPinned := func(e *Entry) bool {
		return id != "" && cachedAs(e) == id || strings.HasPrefix(e.HubID, id+"@") && !e.IsAdopted()
	}
	// Another owner's repository of the same name is another model, unless the operator named it so.
	lastPart := path.Base(filepath.ToSlash(named))
	isNamedSo := func(e *Entry) bool {
		hubID := cmp.Or(e.HubID, cachedAs(e))
		return e.Name == lastPart && !e.IsAdopted() && (hubID == "" || Source{Path: hubID, Hub: true}.defaultName() != e.Name || !isHubID(".", named))
	}
	others := slices.DeleteFunc(scan.entries(), func(e *Entry) bool { return e.Name == adapter.Name || e.IsAlias })
	for _, fits := range []func(*Entry) bool{isSame, isPinned, isNamedSo} {
		if i := slices.IndexFunc(others, fits); i >= 0 {
			return others[i], others[i].Err
		}
	}
	for _, problem := range scan.Problems {
		if problem.Late {
			return nil, v2.Errorf(v2.NotReady, "its base model, %.200q, may be yet to arrive: %w", named, problem.Err)
		}
	}
	if !isHubID(".", id) {
		return nil, fmt.Errorf("its base model, %.200q, is neither served here nor a Hub id; add it as a source with the name %.200q, "+
			"or correct base_model_name_or_path in %s", named, lastPart, runtimes.AdapterConfig)
	}
	return c.adopted(lastPart, id), nil
}

func absolute(dir, name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	name, _ = filepath.Abs(name)
	return name
}

// adopted runs no handler, since the operator did not choose the repository.
func (c *Catalog) adopted(name, hubID string) *Entry {
	e := &Entry{Name: name, HubID: hubID, Origin: hubID, Source: noSource}
	e.Settings.Extra = v2.Parameters{runtimes.HandlerSetting: "none"}
	return e
}

// Adopt adds a base model to every later scan, and returns its name there.
func (c *Catalog) Adopt(base *Entry) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, hubID := range c.bases {
		if hubID == base.HubID && (c.latest.Models[name] == nil || c.latest.Models[name][0].IsAdopted()) {
			return name
		}
	}
	name := base.Name
	for n := 1; c.latest.Models[name] != nil || c.bases[name] != ""; n++ {
		name = fmt.Sprintf("%s-base-%d", base.Name, n)
	}
	c.bases[name] = base.HubID
	return name
}

// Locate finds the model that a caller gives as a path or a Hub id. It reads no disk, so it tells
// nothing of what lies outside the sources.
func (s *Scan) Locate(location string) *Entry {
	dir := absolute(".", location)
	for _, e := range s.entries() {
		if !e.IsAlias && (e.HubID != "" && e.HubID == location || e.Files != nil && (e.Files.Dir == dir || absolute(".", e.Origin) == dir)) {
			return e
		}
	}
	return nil
}

// Alias has later scans list the model at origin under another name too, or no longer if origin is
// empty. It returns the origin that the name had.
func (c *Catalog) Alias(name, origin string) (before string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if before = c.aliases[name]; origin == "" {
		delete(c.aliases, name)
		return before, nil
	}
	if before == "" && len(c.aliases) >= maxAliases {
		return "", fmt.Errorf("%d adapters have been given names, which is the most; unload one", maxAliases)
	}
	if err := checkName("the name", name); err != nil {
		return "", err
	}
	c.aliases[name] = origin
	return before, nil
}

// addUndeclared lets a source's model keep its name against a base's or an alias.
func (c *Catalog) addUndeclared(scan *Scan) {
	if len(c.aliases)+len(c.bases) == 0 {
		return
	}
	byOrigin := map[string]*Entry{}
	for _, e := range scan.entries() {
		byOrigin[e.Origin] = cmp.Or(byOrigin[e.Origin], e)
	}
	for name, origin := range c.aliases {
		if e := byOrigin[origin]; e != nil && scan.Models[name] == nil {
			alias := *e
			alias.Name, alias.Version, alias.IsAlias = name, "", true
			scan.add(&alias)
		}
	}
	for name, hubID := range c.bases {
		if scan.Models[name] == nil {
			scan.add(c.adopted(name, hubID))
		}
	}
}
