package conformance

import (
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func healthChecks() []check {
	return []check{
		{Rule{"health.live", Required, "A server that answers requests says that it is live.", specHealth}, overEach, func(p *probe) {
			p.call(wire.ServerLive, "", "")
		}},
		{Rule{"health.ready", Required, "A server whose models are all ready says that it is ready.", specHealth}, overEach, func(p *probe) {
			err := p.tryCall(wire.ServerReady, "", "")
			if class := wire.ClassOf(err); class == wire.Invalid || class == wire.ServerFault {
				// "Not ready" is an honest answer unless the index contradicts it.
				index, _ := p.ask(p.ctx, wire.Index, "")
				entries := index.List()
				if len(entries) == 0 || slices.ContainsFunc(entries, func(e wire.Value) bool { return !isReady(e) }) {
					p.skipf("the server is not ready, and some model may not be: %v", err)
				}
			}
			p.expect(err == nil, "not ready: %v", err)
		}},
		{Rule{"health.model-ready", Required, "A model that is being served is reported ready.", specHealth}, overEach, func(p *probe) {
			p.call(wire.ModelReady, p.subject().name, "")
		}},
		{Rule{"health.unknown-model", Required, "A model that does not exist is not reported ready.", specHealth}, overEach, func(p *probe) {
			p.refused(p.tryCall(wire.ModelReady, missingModel, ""))
		}},
		{Rule{"health.unknown-version", Recommended, "A version that does not exist is not reported ready.", specHealth}, overEach, func(p *probe) {
			p.refused(p.tryCall(wire.ModelReady, p.subject().name, missingVersion))
		}},
		// The prose gives these bodies, but the OpenAPI document gives none.
		{Rule{"health.body", Recommended, "Health routes also give their answer as JSON.", specHealthBodies}, overREST, func(p *probe) {
			p.part("live", func() { p.member(p.call(wire.ServerLive, "", ""), "live", "boolean") })
			p.part("ready", func() {
				body, err := p.via.Call(p.ctx, wire.ServerReady, "", "")
				if err != nil {
					p.skipf("the server is not ready")
				}
				// The prose calls this member "live"; KServe's client reads "ready".
				if !body.Get("live").Present {
					p.member(body, "ready", "boolean")
				}
			})
			p.part("model", func() {
				body := p.call(wire.ModelReady, p.subject().name, "")
				p.member(body, "ready", "boolean")
				p.member(body, "name", "string")
			})
		}},
	}
}
