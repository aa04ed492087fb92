// Package kserve serves the predict call of KServe's V1 protocol, which is
// TensorFlow Serving's, for every kind of model. V1's list of models and its
// check of one have the paths of OpenAI's, so package openai answers those.
package kserve

import (
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// Backend has both the text models and the others.
type Backend interface {
	codecs.Backend
	v2.Service
}

// Options configure the routes.
type Options struct {
	codecs.RouteOptions
	// Probabilities has an exported classifier give those in place of its labels.
	Probabilities bool
}

// Routes are those of POST /v1/models/{name}:VERB.
func Routes(backend Backend, options Options) []rest.Route {
	api := route.API{RouteOptions: options.RouteOptions, Failure: failure}
	api.Name = "KServe V1"
	s := &server{api: api, backend: backend, probabilities: options.Probabilities}
	post := func(path string, handle route.Handler) rest.Route {
		return rest.Route{Method: http.MethodPost, Path: path, Handler: api.Handler(handle), API: api.API}
	}
	return []rest.Route{
		post("/v1/models/{name}:predict", s.predict),
		post("/v1/models/{name}/versions/{version}:predict", s.predict),
		post("/v1/models/{name}:explain", explain),
	}
}

type server struct {
	api           route.API
	backend       Backend
	probabilities bool
}

func failure(err error) (status int, body any) {
	return v2.KindOf(err).HTTPStatus(), map[string]string{"error": err.Error()}
}

func explain(http.ResponseWriter, *http.Request) error {
	return v2.Errorf(v2.Unimplemented, "this server explains no predictions; give the InferenceService an explainer, which can call :predict here")
}

func (s *server) predict(w http.ResponseWriter, r *http.Request) error {
	model, err := s.backend.ModelMetadata(r.Context(), route.ModelName(r), r.PathValue("version"))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(s.backend.TextModels(), func(info codecs.TextInfo) bool { return info.Name == model.Name }) {
		return s.predictFromTexts(w, r)
	}
	return s.predictFromTensors(w, r, model)
}

// request is a body's members.
type request struct {
	// instances is the value of that member, or of inputs if isColumnar.
	instances  any
	isColumnar bool
	// hasSignature tells a client of TensorFlow Serving from one of KServe.
	hasSignature       bool
	parameters, fields v2.Parameters
}

const defaultSignature = "serving_default"

func readRequest(body v2.Parameters) (req request, err error) {
	instances, inputs, signature := route.Take(body, "instances"), route.Take(body, "inputs"), route.Take(body, "signature_name")
	switch {
	case instances == nil && inputs == nil:
		return req, codecs.Invalid(`the body has no instances: send one such as {"instances": [[5.1, 3.5, 1.4, 0.2]]} or {"instances": ["A text"]}`)
	case instances != nil && inputs != nil:
		return req, codecs.Invalid("the body has both instances and inputs; send one of them")
	case signature != nil && signature != "" && signature != defaultSignature:
		return req, codecs.Refuse("signature_name", "a model here has only %s, not %s", defaultSignature, route.Describe(signature))
	}
	if req = (request{instances: instances, hasSignature: signature != nil, fields: body}); inputs != nil {
		req.instances, req.isColumnar = inputs, true
	}
	req.parameters, err = route.AsObject("parameters", route.Take(body, "parameters"))
	return req, err
}

// member is the caller's name for the instances.
func (r request) member() string {
	if r.isColumnar {
		return "inputs"
	}
	return "instances"
}

type reply struct {
	Predictions any `json:"predictions,omitempty"`
	// Outputs has a tagger's offsets, or TensorFlow Serving's answer to inputs.
	Outputs any `json:"outputs,omitempty"`
}
