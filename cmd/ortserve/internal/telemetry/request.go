package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	idHeader   = "X-Request-Id"
	maxIDBytes = 128
	// unknownRoute stands for every path and method that the server lacks.
	unknownRoute = "unknown"
)

// request is one HTTP request or gRPC call.
type request struct {
	protocol string
	began    time.Time
	id       string
	// madeUpID is set while id is the server's, and so yields to the body's.
	madeUpID bool
	// probe keeps health checks out of traces, and out of the log above debug.
	probe bool
	// span is nil unless the request is traced.
	span trace.Span

	// Over REST, the router leaves the route in http.
	http        *http.Request
	replyHeader http.Header
	// Over gRPC, method is the route. A stream may carry many calls at once.
	method   string
	isStream bool

	// logged and failed say that a line, or a failure's, has been written.
	logged, failed atomic.Bool
}

type requestKey struct{}

// requestOf makes up a request for a call that came by no transport.
func requestOf(ctx context.Context) *request {
	if r, ok := ctx.Value(requestKey{}).(*request); ok {
		return r
	}
	return &request{began: time.Now()}
}

func (r *request) route() string {
	switch {
	case r.http != nil && r.http.Pattern != "":
		return r.http.Pattern
	case r.method != "":
		return r.method
	}
	return unknownRoute
}

// isFitID reports whether id can go in a header as it is.
func isFitID(id string) bool {
	return id != "" && len(id) <= maxIDBytes && !strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (t *Telemetry) begin(ctx context.Context, r *request, headers propagation.TextMapCarrier) context.Context {
	r.began = time.Now()
	if r.id = headers.Get(idHeader); !isFitID(r.id) {
		r.id, r.madeUpID = uuid.NewString(), true
	}
	if t.tracing != nil && !r.probe {
		ctx, r.span = t.tracing.Start(t.tracing.propagator.Extract(ctx, headers), r.route(), trace.WithSpanKind(trace.SpanKindServer))
	}
	return context.WithValue(ctx, requestKey{}, r)
}

// end counts a request, and logs it unless its line has been written.
func (t *Telemetry) end(ctx context.Context, r *request, code string, err error) {
	route := r.route()
	t.requests.WithLabelValues(r.protocol, route, code).Inc()
	t.durations.WithLabelValues(r.protocol, route).Observe(time.Since(r.began).Seconds())
	if !r.logged.Load() || err != nil && !r.failed.Load() {
		t.log(ctx, r, r.began, err, func() []slog.Attr { return []slog.Attr{slog.String("status", code)} })
	}
	if r.span != nil {
		if err != nil && !isCallersDoing(v2.KindOf(err)) {
			markFailed(r.span, v2.KindOf(err))
		}
		r.span.SetAttributes(attribute.String("ortserve.request_id", r.id))
		r.span.End()
	}
}

// loggedError has had its line in the log.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

// OnError is for the transports, whose errors arise before or after a model's call.
func (t *Telemetry) OnError(ctx context.Context, err error) {
	if _, logged := errors.AsType[loggedError](err); !logged {
		r := requestOf(ctx)
		t.log(ctx, r, r.began, err, nil)
	}
}

// log writes a request's line. It calls details, unless nil, only if the line is wanted.
func (t *Telemetry) log(ctx context.Context, r *request, began time.Time, err error, details func() []slog.Attr) {
	r.logged.Store(true)
	message, level := "request served", slog.LevelDebug
	var kind v2.Kind
	if err != nil {
		r.failed.Store(true)
		message, kind = "request failed", v2.KindOf(err)
		if !r.probe {
			level = levelOf(kind)
		}
	}
	if !t.options.Logger.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{slog.String("request_id", r.id), slog.String("route", r.route())}
	if details != nil {
		attrs = append(attrs, details()...)
	}
	attrs = append(attrs, slog.Duration("took", time.Since(began).Round(time.Microsecond)))
	if r.span != nil {
		attrs = append(attrs, slog.String("trace_id", r.span.SpanContext().TraceID().String()))
	}
	if err != nil {
		attrs = append(attrs, slog.String("kind", kindNames[kind]), slog.String("error", t.errorText(kind, err)))
	}
	t.options.Logger.LogAttrs(ctx, level, message, attrs...)
}

func (t *Telemetry) errorText(kind v2.Kind, err error) string {
	// A handler words its own errors, whatever their status.
	_, isHandlers := errors.AsType[*v2.StatusError](err)
	if (kind == v2.Invalid || isHandlers) && !t.options.LogInputErrors {
		return "may quote the request, so only --log-input-errors shows it"
	}
	return err.Error()
}

func levelOf(kind v2.Kind) slog.Level {
	switch {
	case kind == v2.Internal:
		return slog.LevelError
	case isCallersDoing(kind):
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

func isCallersDoing(kind v2.Kind) bool {
	return kind != v2.Overloaded && kind.HTTPStatus() < http.StatusInternalServerError
}

var kindNames = map[v2.Kind]string{
	v2.Internal: "internal", v2.Invalid: "invalid", v2.NotFound: "not_found", v2.NotReady: "not_ready", v2.Overloaded: "overloaded",
	v2.TooLarge: "too_large", v2.Forbidden: "forbidden", v2.Unimplemented: "unimplemented", v2.Canceled: "canceled", v2.TimedOut: "timed_out",
}
