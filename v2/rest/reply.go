package rest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strconv"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

const (
	jsonType   = "application/json"
	binaryType = "application/octet-stream"

	// minCompressedBytes is the size under which compression saves no packet.
	minCompressedBytes = 1024
	retryAfterSeconds  = "1"
)

// withStatus gives an error a more exact HTTP status than its kind's, on every API.
func withStatus(status int, format string, args ...any) error {
	return &v2.StatusError{Status: status, Message: fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*v2.StatusError](err); ok {
		return e.Status
	}
	return v2.KindOf(err).HTTPStatus()
}

func errorMembers(err error) map[string]any {
	members := map[string]any{}
	if detailed, ok := errors.AsType[*v2.DetailedError](err); ok {
		maps.Copy(members, detailed.Members)
	}
	members["error"] = err.Error()
	return members
}

func writeError(w http.ResponseWriter, err error) {
	// Their types always encode.
	body, _ := wire.AppendValue(nil, errorMembers(err))
	write(w, statusOf(err), jsonType, body)
}

func writeJSON(w http.ResponseWriter, r *http.Request, status int, value any) error {
	body, err := wire.AppendValue(nil, value)
	if err == nil {
		writeCompressed(w, r, status, jsonType, body)
	}
	return err
}

func writeCompressed(w http.ResponseWriter, r *http.Request, status int, contentType string, body []byte) {
	if len(body) >= minCompressedBytes {
		w.Header().Add("Vary", "Accept-Encoding")
		if encoding := preferredEncoding(r.Header.Get("Accept-Encoding")); encoding != "" {
			compressed := newBuffer()
			defer recycle(compressed)
			compress(compressed, body, encoding)
			body = compressed.Bytes()
			w.Header().Set("Content-Encoding", encoding)
		}
	}
	write(w, status, contentType, body)
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		header.Set("Retry-After", retryAfterSeconds)
	}
	w.WriteHeader(status)
	// If the client has gone there is nobody left to tell.
	_, _ = w.Write(body)
}

// writeChunkBytes is how much a client must take within each time-out.
const writeChunkBytes = 256 << 10

// replyWriter fails a write that the client leaves waiting. No deadline stays
// in place between writes, where HTTP/2 would apply it to the model's pauses.
type replyWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	started bool
	// pattern gets the route that matches.
	pattern *string
}

func newReplyWriter(w http.ResponseWriter, timeout time.Duration) *replyWriter {
	return &replyWriter{ResponseWriter: w, control: http.NewResponseController(w), timeout: timeout}
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *replyWriter) WriteHeader(status int) {
	w.started = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (written int, err error) {
	w.started = true
	for err == nil && written < len(p) {
		w.startDeadline()
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+writeChunkBytes)])
		written += n
	}
	return written, w.endDeadline(err)
}

func (w *replyWriter) Flush() { _ = w.FlushError() }

// FlushError is what [http.ResponseController.Flush] calls.
func (w *replyWriter) FlushError() error {
	w.started = true
	w.startDeadline()
	return w.endDeadline(w.control.Flush())
}

func (w *replyWriter) startDeadline() { _ = w.control.SetWriteDeadline(time.Now().Add(w.timeout)) }

func (w *replyWriter) endDeadline(err error) error {
	switch {
	case err == nil, errors.Is(err, http.ErrNotSupported):
		_ = w.control.SetWriteDeadline(time.Time{})
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return v2.Errorf(v2.Canceled, "the client read nothing for %s (--stream-timeout): %w", w.timeout, err)
	}
	return v2.Errorf(v2.Canceled, "the client has gone: %w", err)
}
