package main

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/endpoints"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/codecs/tgi"
	"github.com/ortserve/ortserve/v2/rest"
)

// apiRoutes are the other APIs', which share the REST port and its options.
func apiRoutes(backend codecs.Backend, shared rest.Options) []rest.Route {
	return slices.Concat(
		tgi.Routes(backend, tgi.Options{Limits: shared.Limits, OnError: shared.OnError, Version: version()}),
		openai.Routes(backend, openai.Options{Limits: shared.Limits, OnError: shared.OnError, Version: version()}),
		endpoints.Routes(backend, endpoints.Options{Limits: shared.Limits, OnError: shared.OnError}),
	)
}
