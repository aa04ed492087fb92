// Package rest is the Open Inference Protocol over HTTP: a server that
// translates requests for a [v2.Service], and a [Client] that is one.
package rest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gorilla/mux"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/internal/served"
)

// Options configure a server. The zero value is ready to use.
type Options struct {
	Limits v2.Limits
	// Logger gets panics and internal errors. The default is [slog.Default].
	Logger *slog.Logger
	// OnError, if set, gets each error that the protocol's routes answer with,
	// and Logger then gets only panics and stalled streams.
	OnError func(context.Context, error)
	// ParameterSchemas holds a JSON Schema for each request parameter, by
	// name, for the OpenAPI document.
	ParameterSchemas map[string]any
	// Routes are served beside the protocol's own.
	Routes []Route
	// Schemas holds the JSON Schemas that their operations name. One refers to
	// another as #/components/schemas/NAME.
	Schemas map[string]any
}

// Route is another API's endpoint, behind the same limits as the protocol's.
//
// Its handler gets the request's body whole and decompressed. If the body broke
// a limit, reading it gives an error with a [v2.Kind], for the handler to
// report in its own API's form. A write or flush fails once the client has
// stalled, and a panic fails only that request.
type Route struct {
	Method string
	// Path may hold {variables}, which the handler reads with
	// [http.Request.PathValue].
	Path    string
	Handler http.Handler
	// Growth is for a reply far larger than its request: each byte of the body
	// is charged this many more to [v2.Limits.Memory].
	Growth int64
	// API is the one that the route belongs to.
	API       API
	Operation Operation
}

// API is what the routes of another API have in common.
type API struct {
	// Name heads its routes on the page at /v2/docs.
	Name string
	// Roots are paths, which may hold {variables}. At and below them, Refuse
	// answers the requests that match no route, in the API's form.
	Roots  []string
	Refuse func(w http.ResponseWriter, status int, message string)
}

// idleTimeout outlasts the keep-alive of common load balancers, which would
// otherwise send requests on connections that are being closed.
const idleTimeout = 65 * time.Minute

// maxHeaderBytes bounds what a connection holds before any budget applies.
const maxHeaderBytes = 64 << 10

// NewServer serves [NewHandler] over HTTP/1.1 and HTTP/2, with or without TLS.
func NewServer(service v2.Service, options Options) *http.Server {
	s := newServer(service, options)
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           s,
		Protocols:         &protocols,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: s.Limits.StreamTimeout},
		ReadHeaderTimeout: s.Limits.HeaderTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
}

// NewHandler answers the protocol's routes from service. An extension's routes
// answer 501 unless service is also the [v2.Streamer], [v2.Repository] or
// [v2.Inspector] that they need. Like [http.ServeMux], it leaves the route that
// matched in [http.Request.Pattern], for middleware to read afterwards.
func NewHandler(service v2.Service, options Options) http.Handler {
	return newServer(service, options)
}

type server struct {
	Options
	service v2.Service
	router  *mux.Router
}

func newServer(service v2.Service, options Options) *server {
	options.Limits = options.Limits.WithDefaults()
	options.Logger = cmp.Or(options.Logger, slog.Default())
	s := &server{Options: options, service: service}
	s.router = s.newRouter()
	return s
}

func (s *server) ServeHTTP(plain http.ResponseWriter, original *http.Request) {
	w := newReplyWriter(plain, s.Limits.StreamTimeout)
	w.pattern = &original.Pattern
	r := withCleanPath(original)
	body := readBody(w, r, s.Limits)
	defer body.hold.Release()
	r = r.WithContext(served.NewContext(inflight.NewContext(r.Context(), body.hold), w.Header()))
	err := s.protect(r, func() error {
		s.router.ServeHTTP(w, r)
		return nil
	})
	if err != nil {
		if w.started {
			// Cutting the connection keeps half a reply from passing for a whole one.
			panic(http.ErrAbortHandler)
		}
		w.Header().Del("Content-Encoding")
		writeError(w, err)
	}
	body.finish(w)
	// What net/http still has buffered is written after this returns.
	w.startDeadline()
}

// withCleanPath copies r, without the spare slashes that come of joining URLs.
func withCleanPath(r *http.Request) *http.Request {
	request, address := *r, *r.URL
	address.Path = "/" + strings.Trim(address.Path, "/")
	if address.RawPath != "" {
		address.RawPath = "/" + strings.Trim(address.RawPath, "/")
	}
	request.URL = &address
	return &request
}

// errPanicked stands for a panic, whose cause is for the log alone.
var errPanicked = errors.New("the server failed while handling this request; its log has the cause")

// protect turns a panic in call into errPanicked.
func (s *server) protect(r *http.Request, call func() error) (err error) {
	defer func() {
		cause := recover()
		if abort, ok := cause.(error); ok && errors.Is(abort, http.ErrAbortHandler) {
			panic(cause)
		}
		if cause != nil {
			s.Logger.Error("request panicked", "path", r.URL.Path, "panic", cause, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	return call()
}
