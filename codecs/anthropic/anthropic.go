// Package anthropic serves Anthropic's Messages API from a [codecs.Backend].
package anthropic

import (
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/v2/rest"
)

// VersionHeader is in every request from Anthropic's clients.
const VersionHeader = "Anthropic-Version"

// Routes are /v1/messages and /v1/messages/count_tokens. Each is also served under
// /models/{name}. List them before OpenAI's, which refuse any other path under /v1.
func Routes(backend codecs.Backend, options codecs.RouteOptions) []rest.Route {
	api := route.API{RouteOptions: options, Failure: failureOf}
	api.API = rest.API{Name: "Anthropic", Roots: []string{"/v1/messages", "/models/{name}/v1/messages"}, Refuse: refuseRoute}
	post := func(path string, answer func(*apicall.Call) error) []rest.Route {
		handle := apicall.Server{API: api, Backend: backend, EndStream: endStream}.Post(codecs.GenerativeTasks(), answer, trees...)
		return api.Routes(http.MethodPost, path, func(w http.ResponseWriter, r *http.Request) error {
			if r.URL.RawQuery == "beta=true" { // The clients of beta features add it.
				route.TakeQuery(w, r)
			}
			return handle(w, r)
		})
	}
	return slices.Concat(post("/v1/messages", create), post("/v1/messages/count_tokens", count))
}

func create(c *apicall.Call) error {
	r, err := readRequest(c)
	if err != nil {
		return err
	}
	w := &writer{request: r}
	result, err := r.Run(w)
	if err != nil {
		return err
	}
	return w.end(result)
}

func count(c *apicall.Call) error {
	r, err := readRequest(c)
	if err != nil {
		return err
	}
	return r.Count(func(tokens int) any { return object{"input_tokens": tokens} })
}
