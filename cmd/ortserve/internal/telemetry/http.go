package telemetry

import (
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	v2 "github.com/ortserve/ortserve/v2"
)

// HTTP watches the requests to next, which must leave each one's route in
// [http.Request.Pattern].
func (t *Telemetry) HTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(plain http.ResponseWriter, original *http.Request) {
		if access.IsScrape(original) {
			t.watchScrape(next, plain, original)
			return
		}
		r := &request{protocol: "rest", probe: access.IsHealthRequest(original), replyHeader: plain.Header()}
		ctx := t.begin(original.Context(), r, propagation.HeaderCarrier(original.Header))
		r.http = original.WithContext(ctx)
		r.replyHeader.Set(idHeader, r.id)
		w := &statusWriter{ResponseWriter: plain, status: http.StatusOK}
		// A handler panics to cut a reply short.
		status := http.StatusInternalServerError
		defer func() {
			describeHTTP(r, status)
			t.end(ctx, r, strconv.Itoa(status), errorOfStatus(status))
		}()
		next.ServeHTTP(w, r.http)
		status = w.status
	})
}

func describeHTTP(r *request, status int) {
	if r.span == nil || !r.span.IsRecording() {
		return
	}
	r.span.SetName(r.route())
	r.span.SetAttributes(attribute.Int("http.response.status_code", status))
	if method, path, matched := strings.Cut(r.route(), " "); matched {
		r.span.SetAttributes(attribute.String("http.request.method", method), attribute.String("http.route", path))
	}
}

func errorOfStatus(status int) error {
	if status < http.StatusBadRequest {
		return nil
	}
	kind := v2.KindOfHTTPStatus(status)
	if status == http.StatusUnauthorized {
		kind = v2.Forbidden
	}
	return v2.Errorf(kind, "%s", http.StatusText(status))
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
