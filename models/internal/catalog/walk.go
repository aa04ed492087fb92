package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
)

// maxFolders stops a scan that was pointed at far more than a repository.
const maxFolders = 50_000

const (
	defaultGraph    = "model.onnx"
	huggingFaceFile = "config.json"
	// modulesFile makes a folder's subfolders the parts of a sentence-transformers model.
	modulesFile = "modules.json"
)

var collectionName = regexp.MustCompile(`(?i)(models|repo|repository|store)$`)

// layout says whether a source's folder is a model or holds models.
type layout int

const (
	undecided layout = iota
	oneModel
	manyModels
)

// walker scans one source's folder once.
type walker struct {
	root       folder.Root
	env        settings.Environment
	recognizes func(files []string) bool

	visited int
	notes   []string
	// stray is a file that belongs to no model.
	stray string
	// unserved describes a subfolder that holds a kind of model that cannot load.
	unserved string
	// withSettings are the folders that hold what looks like a settings file.
	withSettings []*place
}

// place is a folder that has been listed.
type place struct {
	folder.Listing
	name, dir, label string
	parent           *place
	err              error
}

func (p *place) has(file string) bool { return slices.Contains(p.Files, file) }

func (p *place) graphs() []string {
	return slices.DeleteFunc(slices.Clone(p.Files), func(name string) bool { return !isGraph(name) })
}

func (w *walker) open(parent *place, sub folder.Subfolder) *place {
	p := &place{name: sub.Name, dir: sub.Dir, parent: parent}
	if parent != nil {
		p.label = filepath.Join(parent.label, sub.Name)
	}
	for above := parent; above != nil; above = above.parent {
		if above.dir == p.dir {
			return p
		}
	}
	if w.visited++; w.visited <= maxFolders {
		p.Listing, p.err = w.root.ReadDir(p.dir)
	}
	if p.Unfinished {
		p.Listing, p.err = folder.Listing{}, folder.ErrUnfinished
	}
	if slices.ContainsFunc(p.Files, looksLikeSettings.MatchString) {
		w.withSettings = append(w.withSettings, p)
	}
	return p
}

// source finds the models in a source's own folder.
func (w *walker) source(top *place, known *layout) []*Entry {
	marked := top.has(folder.SettingsFile) || top.has(settings.TritonFile) || isCachedRepository(top)
	if *known == oneModel || *known == undecided && marked {
		*known = oneModel
		return withoutArtifacts(w.model(top))
	}
	children := w.children(top)
	if *known == undecided && isOneModel(top, children) {
		if entries := w.model(top); len(entries) > 0 {
			*known, w.notes = oneModel, nil
			return withoutArtifacts(entries)
		}
	}
	if *known == undecided && top.has(modulesFile) && isOneModel(top, children) {
		children, w.notes = nil, nil
	}
	entries := children
	for _, graph := range top.graphs() {
		entries = append(entries, &Entry{
			Name: nameOf(graph), Origin: filepath.Join(top.label, graph), Settings: w.env.Model(), File: graph, guessed: true,
			Files: &folder.Files{Root: w.root, Dir: top.dir, Label: filepath.Join(top.label, graph), Shared: true},
		})
	}
	if len(entries) == 0 && marked {
		*known = oneModel
		return w.model(top)
	}
	if len(entries) > 0 {
		*known = manyModels
	}
	if top.hasHandler() && len(children) > 0 {
		w.notes = append(w.notes, "the handler in "+top.label+" does not apply to its subfolders' models; put one in each")
	}
	for _, link := range top.Outside {
		if !isGraph(link) {
			w.notes = append(w.notes, fmt.Sprintf("%s is a link that %v; to serve its target, give that as a SOURCE",
				filepath.Join(top.label, link), folder.ErrOutside))
		}
	}
	w.noteStray(top)
	return withoutArtifacts(entries)
}

// isOneModel decides for a folder with no settings file, given the models that
// its subfolders would be.
func isOneModel(top *place, children []*Entry) bool {
	if top.has(huggingFaceFile) || top.has(runtimes.AdapterConfig) || top.has(modulesFile) || top.has(defaultGraph) || top.has(runtimes.PythonHandler) {
		return !slices.ContainsFunc(children, func(e *Entry) bool { return !e.guessed })
	}
	if graphs := top.graphs(); len(graphs) > 0 {
		// iris/classifier.onnx is the model iris, and so is models/iris.onnx.
		return len(children) == 0 && len(graphs) == 1 && !collectionName.MatchString(top.name)
	}
	// Beside versions there may be copies such as 1.bak, which Triton passes over.
	isOwnModel := func(e *Entry) bool {
		return filepath.Dir(e.Origin) != top.label || !isDigit(rune(filepath.Base(e.Origin)[0]))
	}
	return len(children) == 0 || len(top.versions()) > 0 && !slices.ContainsFunc(children, isOwnModel)
}

func (w *walker) children(p *place) []*Entry {
	var entries []*Entry
	for _, sub := range p.Folders {
		child := w.open(p, sub)
		found := w.model(child)
		if what := Unserved(child.Files); len(found) == 0 && what != "" {
			w.unserved = child.label + " holds " + what
			w.notes = append(w.notes, w.unserved)
		} else if len(found) == 0 && len(child.Files)+len(child.Folders) > 0 {
			w.notes = append(w.notes, child.label+" holds no model")
		}
		entries = append(entries, found...)
	}
	return entries
}

// model finds the versions of the model whose folder is p, and any models
// that settings files declare further down.
func (w *walker) model(p *place) []*Entry {
	switch {
	case errors.Is(p.err, fs.ErrNotExist):
		return nil
	case p.err != nil:
		return []*Entry{{Name: p.name, Origin: p.label, Err: fmt.Errorf("%s: %w", p.label, p.err), unreadable: true}}
	case p.has(settings.TritonFile) && !p.isAgentsCopy():
		return w.triton(p)
	case p.has(folder.SettingsFile):
		return w.declared(p)
	case isCachedRepository(p):
		return []*Entry{w.cached(p)}
	}
	declared := w.declared(p)
	switch {
	case w.holdsFiles(p):
		entry := &Entry{Name: nameOf(p.name), Origin: p.label, Settings: w.env.Model(), Files: w.files(p), guessed: true}
		w.attachHandler(entry, p)
		return append(declared, entry)
	case len(declared) > 0:
		return declared
	case w.isVersioned(p):
		return w.numbered(p, nil, &Entry{Name: p.name, Settings: w.env.Model(), guessed: true})
	}
	return nil
}

// holdsFiles counts config.json alone, so that the load can say which weights
// are missing.
func (w *walker) holdsFiles(p *place) bool {
	return p.has(huggingFaceFile) || len(p.graphs()) > 0 || w.holdsEndpoint(p) ||
		w.recognizes != nil && len(p.Files) > 0 && w.recognizes(p.Files)
}

func (w *walker) files(p *place) *folder.Files {
	return &folder.Files{Root: w.root, Dir: p.dir, Label: p.label}
}

func (w *walker) noteStray(p *place) {
	for _, name := range p.Files {
		if w.stray == "" && name != settings.ServerFile && !strings.HasPrefix(strings.ToUpper(name), "README") {
			w.stray = filepath.Join(p.label, name)
		}
	}
}

// withoutArtifacts drops the guesses that are only the files a settings file points to.
func withoutArtifacts(entries []*Entry) []*Entry {
	claimed := map[string]bool{}
	for _, e := range entries {
		if e.Files != nil && !e.guessed {
			claimed[filepath.Join(e.Files.Dir, e.File)] = true
			claimed[e.Files.Dir] = claimed[e.Files.Dir] || !e.Files.Shared
		}
	}
	return slices.DeleteFunc(entries, func(e *Entry) bool {
		if !e.guessed || e.Files == nil {
			return false
		}
		if e.Files.Shared {
			return claimed[filepath.Join(e.Files.Dir, e.File)]
		}
		_, ok := claimed[e.Files.Dir]
		return ok
	})
}

func isCachedRepository(p *place) bool {
	return strings.HasPrefix(filepath.Base(p.dir), "models--") &&
		slices.ContainsFunc(p.Folders, func(sub folder.Subfolder) bool { return sub.Name == "snapshots" })
}

// cached is the main revision in one of the Hub cache's models--ORG--NAME folders.
func (w *walker) cached(p *place) *Entry {
	entry := &Entry{Name: nameOf(p.name), Origin: p.label, Settings: w.env.Model(), guessed: true}
	commit, readErr := w.root.ReadFile(p.dir, "refs/main")
	dir, _, err := w.root.Resolve(p.dir, "snapshots/"+strings.TrimSpace(string(commit)))
	if err = cmp.Or(readErr, err); err != nil {
		entry.Err = fmt.Errorf("%s has no snapshot of main (%w): give one of the folders under snapshots", p.label, err)
		return entry
	}
	entry.Files = &folder.Files{Root: w.root, Dir: dir, Label: p.label}
	// A snapshot's settings are not read, as a Hub id's are not, and this has that reported.
	w.open(p, folder.Subfolder{Name: filepath.Join("snapshots", filepath.Base(dir)), Dir: dir})
	return entry
}

// read adds a sidecar to entry.
func (w *walker) read(entry *Entry, p *place, name string) ([]byte, error) {
	data, err := w.root.ReadFile(p.dir, name)
	if err == nil {
		entry.Sidecars = append(slices.Clip(entry.Sidecars), Sidecar{Name: name, Data: data, root: w.root, dir: p.dir})
	}
	return data, err
}
