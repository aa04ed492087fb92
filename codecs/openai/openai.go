// Package openai serves OpenAI's completions, chat completions, responses, embeddings,
// transcriptions and model list from a [codecs.Backend], and the routes that vLLM adds to them.
package openai

import (
	"net/http"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/openai/internal/responses"
	"github.com/ortserve/ortserve/v2/rest"
)

// Routes are those under /v1, and the same under KServe's /openai/v1. Each is
// also served under /models/{name}.
func Routes(backend codecs.Backend, options codecs.RouteOptions) (routes []rest.Route) {
	s := newServer(backend, options)
	api, turns := s.api, apicall.Server{API: s.api, Backend: backend}
	for _, prefix := range []string{"/v1", "/openai/v1"} {
		routes = slices.Concat(routes,
			api.Routes(http.MethodPost, prefix+"/completions", s.post(codecs.GenerativeTasks(), completeText, "response_format")),
			api.Routes(http.MethodPost, prefix+"/chat/completions", s.post(codecs.GenerativeTasks(), completeChat, append(apicall.TemplateMembers, "response_format")...)),
			api.Routes(http.MethodPost, prefix+"/responses", turns.Post(codecs.GenerativeTasks(), responses.Creator(problemOf), responses.Trees...)),
			api.Routes(http.MethodPost, prefix+"/responses/input_tokens", turns.Post(codecs.GenerativeTasks(), responses.Count, responses.Trees...)),
			api.Routes(http.MethodPost, prefix+"/embeddings", s.post([]string{codecs.TaskSentenceEmbeddings, codecs.TaskImageFeatureExtraction}, embed)),
			api.Routes(http.MethodPost, prefix+"/audio/transcriptions", s.hear("transcribe")),
			api.Routes(http.MethodPost, prefix+"/audio/translations", s.hear("translate")),
			api.Routes(http.MethodGet, prefix+"/parameters", s.listParameters),
			api.Routes(http.MethodGet, prefix+"/models", s.listModels),
			api.Routes(http.MethodGet, prefix+"/models/{id:.+}", s.showModel),
		)
	}
	return slices.Concat(routes,
		api.Routes(http.MethodPost, "/v1/rerank", s.post(rankingTasks, rerankAsCohere)),
		api.Routes(http.MethodPost, "/v2/rerank", s.post(rankingTasks, rerankAsCohere)),
		api.Routes(http.MethodPost, "/openai/v1/rerank", s.post(rankingTasks, rerankAsKServe)),
		api.Routes(http.MethodPost, "/detokenize", s.detokenize),
		adapterRoutes(api, backend),
	)
}

type server struct {
	api     route.API
	backend codecs.Backend
	started time.Time
}

func newServer(backend codecs.Backend, options codecs.RouteOptions) *server {
	api := route.API{RouteOptions: options, Failure: failureOf}
	api.API = rest.API{Name: "OpenAI", Roots: []string{"/v1", "/openai", "/models/{name}/v1", "/models/{name}/openai"}, Refuse: refuseRoute}
	return &server{api: api, backend: backend, started: time.Now()}
}

func (s *server) calls() apicall.Server {
	return apicall.Server{API: s.api, Backend: s.backend, EndStream: endStream}
}

func (s *server) post(tasks []string, answer func(*call) error, trees ...string) route.Handler {
	return s.calls().Post(tasks, func(c *apicall.Call) error { return answer(&call{c}) }, trees...)
}
