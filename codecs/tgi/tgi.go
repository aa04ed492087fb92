// Package tgi answers the clients of Hugging Face's text-generation-inference.
// They also call POST /, which the endpoints package serves.
package tgi

import (
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/internal/textgen"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/v2/rest"
)

// Routes are /generate, /generate_stream, /tokenize, /info and the health
// checks. Each is also served under /models/{name}.
func Routes(backend codecs.Backend, options codecs.RouteOptions) []rest.Route {
	api := route.API{RouteOptions: options, Failure: textgen.Failure}
	api.Name = "Text Generation Inference"
	s := &server{api: api, backend: backend, vllm: openai.NewSharedPaths(backend, options)}
	tokenize := api.Routes(http.MethodPost, "/tokenize", s.tokenize)
	for i := range tokenize {
		// Each byte may be a token, with its offsets and then its JSON.
		tokenize[i].Growth = 256
	}
	return slices.Concat(
		api.Routes(http.MethodPost, "/generate", s.generate),
		api.Routes(http.MethodPost, "/generate_stream", s.generateStream),
		tokenize,
		api.Routes(http.MethodGet, "/info", s.info),
		api.Routes(http.MethodGet, "/health", s.health),
		api.Routes(http.MethodGet, "/ping", s.health),
		api.Routes(http.MethodGet, "/", s.health),
	)
}

type server struct {
	api     route.API
	backend codecs.Backend
	vllm    openai.SharedPaths
}

func (s *server) generate(w http.ResponseWriter, r *http.Request) error {
	return s.withCall(r, false, func(call *textgen.Call) error {
		if err := call.RequireOneSequence(); err != nil {
			return err
		}
		result, err := call.Run(w, r)
		if err != nil {
			return err
		}
		reply, err := textgen.OneReply(result)
		if err != nil {
			return err
		}
		return route.WriteJSON(w, http.StatusOK, reply)
	})
}

func (s *server) generateStream(w http.ResponseWriter, r *http.Request) error {
	return s.withCall(r, true, func(call *textgen.Call) error { return call.Stream(w, r) })
}

func (s *server) withCall(r *http.Request, streams bool, use func(*textgen.Call) error) error {
	body, err := s.api.ReadObject(r)
	if err != nil {
		return err
	}
	// Clients built for POST / send this, but here the path decides.
	if body["stream"] == streams {
		delete(body, "stream")
	}
	hasParameters := body["parameters"] != nil
	model, release, err := s.acquireAdapted(r, body)
	if err != nil {
		return err
	}
	defer release()
	req, err := textgen.ReadRequest(body, model.TextInfo())
	if err != nil {
		return err
	}
	req.Defaults["return_full_text"], req.Defaults["do_sample"] = false, !hasParameters
	call := &textgen.Call{API: s.api, Model: model, Request: req}
	if err := call.UseDefaults(); err != nil {
		return err
	}
	return use(call)
}
