package openai

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	v2 "github.com/ortserve/ortserve/v2"
)

// SharedPaths are vLLM's routes at paths that TGI or TEI has too, where only
// the body says which was meant. Each method reports whether the body was
// vLLM's, and if so it has written the reply or the error.
type SharedPaths struct{ server *server }

// NewSharedPaths is for the package that has the path.
func NewSharedPaths(backend codecs.Backend, options codecs.RouteOptions) SharedPaths {
	return SharedPaths{newServer(backend, options)}
}

// Rerank takes a body that has documents, where TEI's has texts.
func (p SharedPaths) Rerank(w http.ResponseWriter, r *http.Request, body v2.Parameters) bool {
	if body["query"] == nil || body["documents"] == nil || body["texts"] != nil || body["inputs"] != nil {
		return false
	}
	p.server.api.Handler(func(w http.ResponseWriter, r *http.Request) error {
		return p.server.calls().Answer(w, r, body, rankingTasks, func(c *apicall.Call) error { return rerankAsCohere(&call{c}) })
	}).ServeHTTP(w, r)
	return true
}

// Tokenize takes a body that has a prompt or messages, where TGI's has inputs.
func (p SharedPaths) Tokenize(w http.ResponseWriter, r *http.Request, body v2.Parameters) bool {
	if body["prompt"] == nil && body["messages"] == nil || body["inputs"] != nil {
		return false
	}
	p.server.api.Handler(func(w http.ResponseWriter, r *http.Request) error {
		return p.server.withTokenizer(w, r, body, tokenize)
	}).ServeHTTP(w, r)
	return true
}
