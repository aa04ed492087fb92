package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/hubid"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes/realpath"
)

// Catalog scans a fixed list of sources. It is safe for concurrent use.
type Catalog struct {
	recognizes func(files []string) bool
	env        settings.Environment
	envErr     error
	// serviceName is the name that KServe expects of a pod's one model.
	serviceName string

	begun   atomic.Uint64
	mu      sync.Mutex
	sources []*scanned
	latest  *Scan
	// By name, bases has the Hub ids of adapters' base models, and aliases the origins of adapters that callers named.
	bases, aliases map[string]string
}

// scanned is a source and what earlier scans learned about it.
type scanned struct {
	Source
	// layout is settled by the first scan that finds a model, so that a stray
	// file cannot rename models that are serving.
	layout layout
	// known is the name and version last seen at each origin.
	known map[string]identity
}

type identity struct{ name, version string }

// Scan is what the sources held at one moment. It must not be changed.
type Scan struct {
	// Number grows with each scan.
	Number uint64
	// Models has each model's versions, newest first.
	Models map[string][]*Entry
	// Problems are by source index.
	Problems map[int]Problem
	// Notes say what was passed over.
	Notes []string

	hasServerFile bool
}

// Problem is why a source gave no models.
type Problem struct {
	Err error
	// Name is what the source's model would be called, if it held just one.
	Name string
	// Late is set when the source is expected to appear.
	Late bool
	// Empty is set when the folder is there but holds no model.
	Empty bool
}

// New makes a catalog. recognizes says whether files with these names are a model.
func New(sources []string, recognizes func(files []string) bool, getenv func(string) string) *Catalog {
	c := &Catalog{recognizes: recognizes, bases: map[string]string{}, aliases: map[string]string{}}
	c.env, c.envErr = settings.ReadEnvironment(getenv)
	if len(sources) == 1 {
		c.serviceName = getenv("INFERENCE_SERVICE_NAME")
	} else {
		c.env.Name, c.env.Version, c.env.Pretrained = "", "", ""
	}
	for _, source := range sources {
		c.sources = append(c.sources, &scanned{Source: ParseSource(source, getenv)})
	}
	return c
}

// Scan returns a scan that began after the call did. Callers that arrive
// together share one.
func (c *Catalog) Scan() *Scan {
	arrived := c.begun.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest != nil && c.latest.Number > arrived {
		return c.latest
	}
	scan := &Scan{Number: c.begun.Add(1), Models: map[string][]*Entry{}, Problems: map[int]Problem{}}
	for i, source := range c.sources {
		entries, problem := c.scanSource(source, scan)
		if problem.Err != nil {
			problem.Name = cmp.Or(source.Name, c.env.Name, c.rootName(source))
			scan.Problems[i] = problem
		}
		for _, entry := range entries {
			entry.Source = i
			c.complete(entry)
			applyMLmodel(entry)
			scan.add(entry)
		}
	}
	for _, versions := range scan.Models {
		slices.SortFunc(versions, func(a, b *Entry) int { return CompareVersions(b.Version, a.Version) })
	}
	c.addUndeclared(scan)
	c.latest = scan
	return scan
}

func (s *Scan) add(entry *Entry) {
	for _, other := range s.Models[entry.Name] {
		if other.Version != entry.Version {
			continue
		}
		if !entry.isAliasOf(other) {
			other.Err = fmt.Errorf("%s and %s have the same name and version: rename one, in its settings or with NAME=SOURCE",
				other.Origin, entry.Origin)
		}
		return
	}
	s.Models[entry.Name] = append(s.Models[entry.Name], entry)
}

func (c *Catalog) scanSource(s *scanned, scan *Scan) ([]*Entry, Problem) {
	if c.envErr != nil {
		return nil, Problem{Err: c.envErr}
	}
	entries, problem := c.find(s, scan)
	if problem.Err != nil && len(entries) == 0 && (!exists(s.Path) || len(s.known) == 0) {
		return nil, problem
	}
	if err := c.name(s, entries); err != nil {
		return nil, Problem{Err: err}
	}
	if entries = s.remember(entries); len(entries) == 0 {
		return nil, problem
	}
	return entries, Problem{}
}

func (c *Catalog) find(s *scanned, scan *Scan) ([]*Entry, Problem) {
	if s.Hub {
		entry := &Entry{Name: c.rootName(s), HubID: s.Path, Origin: s.Path, Settings: c.env.Model()}
		return []*Entry{entry}, Problem{}
	}
	info, err := os.Stat(s.Path)
	if err != nil {
		return nil, s.missing(err)
	}
	if !info.IsDir() {
		scan.Notes = append(scan.Notes, unreadBeside(s.Path)...)
		return c.findFile(s)
	}
	root, err := folder.NewRoot(s.Path)
	if err != nil {
		return nil, s.missing(err)
	}
	w := walker{root: root, env: c.env, recognizes: c.recognizes}
	top := w.open(nil, folder.Subfolder{Name: c.rootName(s), Dir: root.Dir})
	top.label = filepath.Clean(s.Path)
	if top.err != nil {
		return nil, Problem{Err: fmt.Errorf("%s: %w", s.Path, top.err), Late: s.provided && errors.Is(top.err, folder.ErrUnfinished)}
	}
	entries := w.source(top, &s.layout)
	scan.Notes = slices.Concat(scan.Notes, w.notes, w.unread(entries, !scan.hasServerFile))
	scan.hasServerFile = scan.hasServerFile || top.has(settings.ServerFile)
	switch {
	case w.visited > maxFolders:
		return nil, Problem{Err: fmt.Errorf("%s holds over %d folders: name the folder that has the models", s.Path, maxFolders)}
	case len(entries) > 0:
		return entries, Problem{}
	case Unserved(top.Files) != "":
		return nil, Problem{Err: fmt.Errorf("%s holds %s", s.Path, Unserved(top.Files)), Empty: true}
	case w.unserved != "":
		return nil, Problem{Err: errors.New(w.unserved), Empty: true}
	case w.stray != "":
		return nil, Problem{Err: fmt.Errorf("%s holds no model, only files such as %s: %s", s.Path, w.stray, whatIsAModel), Empty: true}
	case s.needsModel:
		return nil, Problem{Err: fmt.Errorf("%s holds no model: %s", s.Path, whatIsAModel), Late: s.provided, Empty: true}
	}
	return nil, Problem{}
}

const whatIsAModel = "a model is an .onnx file, a folder with config.json and safetensors weights, a PEFT adapter's folder, " +
	"a folder with model-settings.json, or a Triton folder with numbered versions"

func (c *Catalog) findFile(s *scanned) ([]*Entry, Problem) {
	file := s.Path
	root, err := folder.NewRoot(filepath.Dir(file))
	if err != nil {
		return nil, s.missing(err)
	}
	// The operator named this file, so a link to anywhere is theirs to follow.
	if _, _, err = root.Resolve(root.Dir, filepath.Base(file)); err != nil {
		if file, err = realpath.Of(file); err == nil {
			root, err = folder.NewRoot(filepath.Dir(file))
		}
		if err != nil {
			return nil, s.missing(err)
		}
	}
	if !isGraph(s.Path) && !c.recognizes([]string{filepath.Base(file)}) {
		if what := Unserved([]string{filepath.Base(s.Path)}); what != "" {
			return nil, Problem{Err: fmt.Errorf("%s is %s", s.Path, what)}
		}
		return nil, Problem{Err: fmt.Errorf("%s is not an .onnx file: name the model's folder instead", s.Path)}
	}
	return []*Entry{{
		Name: c.rootName(s), Origin: s.Path, Settings: c.env.Model(), File: filepath.Base(file),
		Files: &folder.Files{Root: root, Dir: root.Dir, Label: s.Path, Shared: true},
	}}, Problem{}
}

func (s Source) missing(err error) Problem {
	switch {
	case s.Path == "":
		err = errors.New("the source is empty: give a Hub id, a folder or an .onnx file")
	case isRemote(s.Path):
		err = fmt.Errorf("%s: a source cannot be a URL; give a Hub id such as ORG/NAME, or download the model and give its folder", s.Path)
	case errors.Is(err, fs.ErrPermission) && linksToProcess(s.Path):
		err = fmt.Errorf("%w; a modelcar's files are open only to its own user and group, so run both containers as the same ones (KServe's uidModelcar)", err)
	case !errors.Is(err, fs.ErrNotExist):
	// A path that is there now has arrived since it was looked for.
	case s.provided || behindDanglingLink(s.Path) || exists(s.Path):
		return Problem{Err: fmt.Errorf("%s does not exist yet", s.Path), Late: true}
	case hubid.Valid(s.Path) && !isGraph(s.Path):
		owner, _, _ := strings.Cut(s.Path, "/")
		err = fmt.Errorf("%s does not exist; it is read as a path because %s is here, so write %[1]s@main for the Hub model", s.Path, owner)
	default:
		err = fmt.Errorf("%s does not exist", s.Path)
	}
	return Problem{Err: err}
}

// rootName is the name of a source that is one model and does not name itself.
func (c *Catalog) rootName(s *scanned) string { return cmp.Or(c.serviceName, s.defaultName()) }

// name applies NAME= and the variables that name a server's only model.
func (c *Catalog) name(s *scanned, entries []*Entry) error {
	for _, entry := range entries {
		if was, ok := s.known[entry.Origin]; ok && entry.unreadable {
			entry.Name, entry.Version, entry.named = was.name, was.version, true
		}
	}
	other := slices.IndexFunc(entries, func(e *Entry) bool { return e.Name != entries[0].Name && !e.unreadable })
	if other >= 0 && s.Name != "" {
		return fmt.Errorf("%s=%s: a name fits one model, but the folder holds several (%s, %s)", s.Name, s.Path, entries[0].Name, entries[other].Name)
	}
	for _, entry := range entries {
		if other < 0 && !entry.named {
			entry.Name = cmp.Or(c.env.Name, entry.Name)
		}
		entry.Name = cmp.Or(s.Name, entry.Name)
		if len(entries) == 1 {
			entry.Version = cmp.Or(entry.Version, c.env.Version)
		}
		if err := checkName("the name", entry.Name); err != nil {
			entry.Name, entry.Err = safeName(entry.Origin), fmt.Errorf("%s: %w", entry.Origin, err)
		}
		if err := checkName("the version", entry.Version); err != nil && entry.Version != "" {
			entry.Version, entry.Err = "", fmt.Errorf("%s: %w", entry.Origin, err)
		}
	}
	return nil
}

// safeName is the name under which an entry with an unfit one is reported.
func safeName(origin string) string {
	if name := filepath.Base(origin); checkName("", name) == nil {
		return name
	}
	return "unnamed"
}

// remember notes where each model is, and adds a broken entry for a model
// whose folder is still there without it: that is a copy in progress, where a
// folder that has gone is a removal.
func (s *scanned) remember(entries []*Entry) []*Entry {
	known, names := map[string]identity{}, map[string]bool{}
	for _, entry := range entries {
		known[entry.Origin], names[entry.Name] = identity{entry.Name, entry.Version}, true
	}
	for origin, was := range s.known {
		if _, found := known[origin]; !found && !names[was.name] && exists(origin) {
			known[origin] = was
			entries = append(entries, &Entry{
				Name: was.name, Version: was.version, Origin: origin,
				Err: fmt.Errorf("%s no longer holds a model", origin),
			})
		}
	}
	s.known = known
	return entries
}
