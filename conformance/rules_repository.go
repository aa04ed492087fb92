package conformance

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const (
	repositoryExtension = "model_repository"
	// unloadPatience allows for Triton, which answers an unload before it is done.
	unloadPatience = 2 * time.Second
)

func repositoryChecks() []check {
	return []check{
		{Rule{"repository.index", Extension, "The index lists a served model as READY.", tritonRepository}, overEach, func(p *probe) {
			entries := named(p.index(), p.subject().name)
			p.expect(slices.ContainsFunc(entries, isReady), "it has no READY entry for %q", p.Model)
		}},
		{Rule{"repository.ready-only", Extension, "With ready set, the index lists only ready models.", tritonRepository}, overEach, func(p *probe) {
			p.index()
			for _, entry := range p.call(wire.ReadyIndex, "", "").List() {
				p.expect(isReady(entry), "%q is listed, with state %q", entry.Get("name").Text(), entry.Get("state").Text())
			}
		}},
		{Rule{"repository.empty-body", Extension, "The index may be asked for with no body.", tritonClient}, overREST, func(p *probe) {
			p.index()
			p.must(p.tryHTTP(wire.HTTPRequest{Method: http.MethodPost, Path: "/v2/repository/index"}))
		}},
		{Rule{"repository.load-unknown", Extension, "Loading a model that does not exist is refused.", tritonRepository}, overEach, func(p *probe) {
			p.reload()
			p.refused(p.tryCall(wire.Load, missingModel, ""))
		}},
		{Rule{"repository.unload", Extension, "An unloaded model stops being ready.", tritonRepository}, overEach, func(p *probe) {
			defer p.unload()()
			gone := func() bool { return p.tryCall(wire.ModelReady, p.Reload, "") != nil }
			p.expect(p.eventually(unloadPatience, gone), "%q is still ready", p.Reload)
		}},
		{Rule{"repository.load", Extension, "A model is ready by the time its load is answered.", tritonRepository}, overEach, func(p *probe) {
			defer p.unload()()
			p.call(wire.Load, p.Reload, "")
			err := p.tryCall(wire.ModelReady, p.Reload, "")
			p.expect(err == nil, "%q is not ready: %v", p.Reload, err)
		}},
	}
}

func isReady(entry wire.Value) bool { return entry.Get("state").Text() == "READY" }

func (p *probe) index() wire.Value {
	index, err := p.via.Call(p.ctx, wire.Index, "", "")
	// KServe claims the extension for its load and unload routes alone.
	p.works("repository index", err)
	p.expect(index.Kind() == "array", "the index is %s, not array", index.Kind())
	return index
}

// reload proves that loading works before anything is unloaded.
func (p *probe) reload() {
	if p.Reload == "" {
		p.skipf("changes the server: name a model to unload and load with --reload")
	}
	err := p.tryCall(wire.Load, p.Reload, "")
	if class := wire.ClassOf(err); class == wire.Denied || class == wire.Unimplemented {
		p.skipf("the server does not load models on request: %v", err)
	}
	p.expect(err == nil, "cannot load %q: %v", p.Reload, err)
}

// unload returns a function that loads the model again, even after an interrupt.
func (p *probe) unload() (restore func()) {
	p.reload()
	restore = func() {
		_, err := p.via.Call(context.WithoutCancel(p.ctx), wire.Load, p.Reload, "")
		p.expect(err == nil, "%q could not be loaded again, and is left unloaded: %v", p.Reload, err)
	}
	if err := p.tryCall(wire.Unload, p.Reload, ""); err != nil {
		restore()
		p.failf("cannot unload %q: %v", p.Reload, err)
	}
	return restore
}
