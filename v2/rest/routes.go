package rest

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/mux"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/sse"
)

const (
	modelPath      = "/v2/models/{name}"
	versionPath    = modelPath + "/versions/{version}"
	repositoryPath = "/v2/repository/models/{name}"
)

// endpoint is one of the protocol's routes, as both the router and the OpenAPI
// document see it.
type endpoint struct {
	method string
	// A path under modelPath is also served under versionPath.
	path    string
	handle  func(http.ResponseWriter, *http.Request) error
	summary string
	// request and reply name schemas in schemas.json.
	request, reply string
	// replyType is the reply's media type, unless that is JSON.
	replyType string
}

// endpoints are tried in order: inference comes first for speed, and
// /v2/models/stats must precede modelPath.
func (s *server) endpoints() []endpoint {
	const get, post = http.MethodGet, http.MethodPost
	return []endpoint{
		{post, modelPath + "/infer", s.infer, "Run a model", "InferRequest", "InferResponse", ""},
		{post, modelPath + "/infer_stream", s.inferStream, "Run a model, and stream its reply", "InferRequest", "InferEvent", sse.ContentType},
		{post, modelPath + "/generate", s.generate, "Continue a text", "GenerateOrInferRequest", "GenerateOrInferResponse", ""},
		{post, modelPath + "/generate_stream", s.generateStream, "Continue a text, token by token", "GenerateOrInferRequest", "GenerateEvent", sse.ContentType},
		{get, "/v2/health/live", s.serverLive, "Check that the server is running", "", "ServerLive", ""},
		{get, "/v2/health/ready", s.serverReady, "Check that the server can take requests", "", "ServerReady", ""},
		{get, "/v2", s.serverMetadata, "Describe the server", "", "ServerMetadata", ""},
		{get, "/v2/models", s.listModels, "List the models that are ready", "", "ModelList", ""},
		{get, "/v2/models/stats", s.statistics, "Get every model's statistics", "", "Statistics", ""},
		{get, modelPath, s.modelMetadata, "Describe a model's tensors", "", "ModelMetadata", ""},
		{get, modelPath + "/ready", s.modelReady, "Check that a model can take requests", "", "ModelReady", ""},
		{get, modelPath + "/config", s.modelConfig, "Get a model's configuration", "", "ModelConfig", ""},
		{get, modelPath + "/stats", s.statistics, "Get a model's statistics", "", "Statistics", ""},
		{post, "/v2/repository/index", s.repositoryIndex, "List the repository's models and their states", "IndexRequest", "Index", ""},
		{post, repositoryPath + "/load", s.loadModel, "Load or reload a model, or NAME@VERSION", "LoadRequest", "Loaded", ""},
		{post, repositoryPath + "/unload", s.unloadModel, "Unload a model, or NAME@VERSION", "LoadRequest", "Unloaded", ""},
		{get, "/v2/docs", s.docsPage, "List the routes and parameters", "", "Page", htmlType},
		{get, "/v2/docs" + documentName, s.docsDocument, "Get the OpenAPI document", "", "OpenAPI", ""},
		{get, modelPath + "/docs", s.docsPage, "List a model's routes and parameters", "", "Page", htmlType},
		{get, modelPath + "/docs" + documentName, s.docsDocument, "Get a model's OpenAPI document", "", "OpenAPI", ""},
	}
}

func (e endpoint) paths() []string {
	if rest, ok := strings.CutPrefix(e.path, modelPath); ok {
		return []string{e.path, versionPath + rest}
	}
	return []string{e.path}
}

func (s *server) newRouter() *mux.Router {
	// Matching the escaped path lets a name hold a slash, and cleaning it would
	// redirect, which turns a POST into a GET.
	router := mux.NewRouter().UseEncodedPath().SkipClean(true)
	add := func(method, path string, handler http.Handler) {
		methods := []string{method}
		if method == http.MethodGet {
			methods = append(methods, http.MethodHead)
		}
		router.Handle(path, matched(method+" "+path, handler)).Methods(methods...)
	}
	for _, e := range s.endpoints() {
		for _, path := range e.paths() {
			add(e.method, path, s.reportingErrors(e.handle))
		}
	}
	for _, route := range s.Routes {
		add(route.Method, route.Path, charging(route, s.Limits))
	}
	router.NotFoundHandler = s.refusals()
	router.MethodNotAllowedHandler = router.NotFoundHandler
	return router
}

// Patterns lists the routes of a server with these options, as "METHOD /path".
func Patterns(options Options) []string {
	var patterns []string
	// Every route has a method and a path, so nothing here fails.
	_ = newServer(nil, options).router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		methods, _ := route.GetMethods()
		path, _ := route.GetPathTemplate()
		patterns = append(patterns, methods[0]+" "+path)
		return nil
	})
	return patterns
}

// matched notes a request's route and the values in its path.
func matched(pattern string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		*w.(*replyWriter).pattern = pattern
		for name, value := range mux.Vars(r) {
			if unescaped, err := url.PathUnescape(value); err == nil {
				r.SetPathValue(name, unescaped)
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) reportingErrors(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			s.report(r, err)
			writeError(w, err)
		}
	})
}

func (s *server) report(r *http.Request, err error) {
	if s.OnError != nil {
		s.OnError(r.Context(), err)
	} else if v2.KindOf(err) == v2.Internal && !errors.Is(err, errPanicked) {
		s.Logger.Error("request failed", "path", r.URL.Path, "error", err)
	}
}

// refusals answer a request that matches no route, as the API that owns its path would.
func (s *server) refusals() http.Handler {
	router := mux.NewRouter().UseEncodedPath().SkipClean(true)
	router.NotFoundHandler = s.reportingErrors(s.noRoute)
	taken := map[string]bool{}
	for _, route := range s.Routes {
		for _, root := range route.API.Roots {
			if taken[root] {
				continue
			}
			taken[root] = true
			router.HandleFunc(root+"{below:(?:/.*)?}", func(w http.ResponseWriter, r *http.Request) {
				err := s.noRoute(w, r)
				s.report(r, err)
				route.API.Refuse(w, statusOf(err), err.Error())
			})
		}
	}
	return router
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		var match mux.RouteMatch
		if s.router.Match(&http.Request{Method: method, URL: r.URL}, &match) && match.MatchErr == nil {
			allowed = append(allowed, method)
		}
	}
	path := fmt.Sprintf("%.200s", r.URL.EscapedPath())
	if len(allowed) == 0 {
		return v2.Errorf(v2.NotFound, "no route for %s; GET /v2/docs lists the routes", path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return withStatus(http.StatusMethodNotAllowed, "%s takes %s, not %.20s", path, strings.Join(allowed, " or "), r.Method)
}

// modelOf returns the model in r's path. The version is empty unless given.
func modelOf(r *http.Request) (name, version string) {
	return r.PathValue("name"), r.PathValue("version")
}

// extension finds an optional interface of the service.
func extension[T any](service v2.Service, what string) (T, error) {
	found, ok := service.(T)
	if !ok {
		return found, v2.Errorf(v2.Unimplemented, "this server has no %s", what)
	}
	return found, nil
}
