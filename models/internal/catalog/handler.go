package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes"
)

func (p *place) hasHandler() bool {
	return p.has(runtimes.StarlarkHandler) || p.has(runtimes.PythonHandler)
}

var (
	nearlyHandler = regexp.MustCompile(`(?i)^(handler\.(py|starlark|bzl)|.*\.star)(\.txt)?$`)
	definesHook   = regexp.MustCompile(`(?m)^\x{FEFF}?(async\s+)?def\s+(preprocess|postprocess|on_chunk)\s*\(`)
)

// isMisnamedHandler needs a hook in a file such as handlers.py, which may be another server's.
func (w *walker) isMisnamedHandler(p *place, name string) bool {
	if stem, isPython := strings.CutSuffix(name, ".py"); isPython && nearmiss.Of(stem, []string{"handler"}) != "" {
		if code, _ := w.root.ReadFile(p.dir, name); definesHook.Match(code) {
			return true
		}
	}
	return nearlyHandler.MatchString(name)
}

// checkHandlerName keeps a model from serving without the handler that was meant for it.
func (w *walker) checkHandlerName(p *place) error {
	if i := slices.IndexFunc(p.Files, func(name string) bool { return w.isMisnamedHandler(p, name) }); i >= 0 {
		return fmt.Errorf("%s has %s, but a handler must be named exactly %s or %s; rename or remove it",
			p.label, p.Files[i], runtimes.StarlarkHandler, runtimes.PythonHandler)
	}
	return nil
}

// holdsEndpoint reports whether p may be a model by its handler.py alone. One
// that is beside numbered versions is theirs instead.
func (w *walker) holdsEndpoint(p *place) bool {
	return p.has(runtimes.PythonHandler) && !w.isVersioned(p)
}

// attachHandler gives an entry the handler in the first of places that has one,
// unless the entry's files are in that very folder.
func (w *walker) attachHandler(entry *Entry, places ...*place) {
	for _, p := range places {
		if !p.hasHandler() {
			entry.Err = cmp.Or(entry.Err, w.checkHandlerName(p))
			continue
		}
		if entry.Files != nil && entry.Files.Dir == p.dir {
			return
		}
		entry.Handler = w.files(p)
		if entry.Files != nil {
			entry.Handler.Except = []string{entry.Files.Dir}
		}
		for _, version := range p.versions() {
			entry.Handler.Except = append(entry.Handler.Except, version.Dir)
		}
		return
	}
}
