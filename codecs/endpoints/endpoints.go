// Package endpoints answers the clients of Hugging Face Inference Endpoints, for
// every task, and those of text-embeddings-inference (TEI).
package endpoints

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/internal/textgen"
	"github.com/ortserve/ortserve/codecs/openai"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// Routes are POST /, /predict, /embed and /rerank. Each is also served under
// /models/{name}.
func Routes(backend codecs.Backend, options codecs.RouteOptions) []rest.Route {
	api := route.API{RouteOptions: options, Failure: failure}
	tei := route.API{RouteOptions: options, Failure: teiFailure}
	api.Name, tei.Name = "Inference Endpoints", "Text Embeddings Inference"
	s := &server{api: api, backend: backend, vllm: openai.NewSharedPaths(backend, options)}
	return slices.Concat(
		api.Routes(http.MethodPost, "/", s.predict(forClient)),
		api.Routes(http.MethodPost, "/predict", s.predict(forToolkit)),
		tei.Routes(http.MethodPost, "/embed", s.embed),
		tei.Routes(http.MethodPost, "/rerank", s.rerank),
	)
}

type server struct {
	api     route.API
	backend codecs.Backend
	vllm    openai.SharedPaths
}

// audience settles a reply's shape where huggingface_hub's InferenceClient
// cannot read what the toolkit of Inference Endpoints returns.
type audience int

const (
	forClient audience = iota
	forToolkit
)

// tgiError is reported as TGI would report it, and not as the toolkit would.
type tgiError struct{ error }

func (e tgiError) Unwrap() error { return e.error }

func failure(err error) (status int, body any) {
	if _, ok := errors.AsType[tgiError](err); ok {
		return textgen.Failure(err)
	}
	return v2.KindOf(err).HTTPStatus(), map[string]string{"error": err.Error()}
}

func (s *server) predict(to audience) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		model, release, err := s.acquire(r)
		if err != nil {
			return err
		}
		defer release()
		info := model.TextInfo()
		if file, err := readFile(r, info.Task); err != nil {
			return err
		} else if file != nil {
			return perceive(w, r, model, file, to)
		}
		value, text, err := s.api.ReadJSON(r)
		if err != nil {
			return err
		}
		if info.Task == codecs.TaskCustom {
			return custom(w, r, model, value, text)
		}
		body, err := route.AsObject("the body", value)
		if err != nil {
			return err
		}
		fillFromQuery(body, w, r)
		if !codecs.Generates(info.Task) {
			return encode(w, r, model, body, to)
		}
		if err = s.generate(w, r, model, body); err != nil && likeTGI(info) && !info.HasHandler {
			return tgiError{err}
		}
		return err
	}
}

func (s *server) acquire(r *http.Request) (codecs.TextModel, func(), error) {
	if backend, ok := s.backend.(codecs.FileBackend); ok {
		return backend.AcquireAny(r.Context(), route.ModelName(r))
	}
	return s.backend.Acquire(r.Context(), route.ModelName(r), nil)
}

// custom hands the body to the model's own code, and returns its value.
func custom(w http.ResponseWriter, r *http.Request, model codecs.TextModel, value any, text json.RawMessage) (err error) {
	if body, ok := value.(map[string]any); ok && fillFromQuery(body, w, r) {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	result, err := run(w, r, model, &codecs.Request{Body: text})
	if err != nil {
		return err
	}
	return route.WriteJSON(w, http.StatusOK, result.Value)
}

// run answers a request that generates nothing, and sets the reply's headers.
func run(w http.ResponseWriter, r *http.Request, model codecs.TextModel, req *codecs.Request) (*codecs.Result, error) {
	began := time.Now()
	result, err := model.Respond(r.Context(), req, nil)
	if err != nil {
		return nil, err
	}
	route.Report(w, result.Ignored, result.Warnings)
	route.Compute(w, model.TextInfo().Device, req.Inputs)
	route.Time(w, time.Since(began))
	return result, nil
}
