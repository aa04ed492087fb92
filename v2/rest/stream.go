package rest

import (
	"errors"
	"net/http"
	"os"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/cloudevents"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

const eventStreamType = "text/event-stream"

// eventAppender adds the JSON for one part of a reply to dst.
type eventAppender func(dst []byte, part *v2.InferResponse) ([]byte, error)

// stream answers with server-sent events. The status waits for the first of
// them, so that an error before it is a plain HTTP error.
func (s *server) stream(w http.ResponseWriter, r *http.Request, req *wire.Request, appendEvent eventAppender) error {
	streamer, err := extension[v2.Streamer](s.service, "streaming")
	if err != nil {
		return err
	}
	if req.Binary.Any() {
		return v2.Errorf(v2.Invalid, "an event stream is text, so it cannot carry binary outputs; ask for none, or call infer")
	}
	events := eventWriter{w: w}
	send := func(part *v2.InferResponse) error {
		part = identified(part, req)
		if err := chargeJSON(r.Context(), part, req.Binary); err != nil {
			return err
		}
		event, err := appendEvent(events.next(), part)
		if err != nil {
			return err
		}
		if !events.started {
			cloudevents.Describe(part.ModelName, part.ID, w.Header().Set)
		}
		return events.send(event)
	}
	err = s.protect(r, func() error { return streamer.InferStream(r.Context(), &req.InferRequest, send) })
	switch {
	case errors.Is(events.err, os.ErrDeadlineExceeded):
		s.logger.Warn("stream closed", "path", r.URL.Path, "error", events.err)
	case err == nil:
		events.start()
	case !events.started:
		return err
	default:
		s.report(r, err)
		event, _ := wire.AppendValue(events.next(), wire.EventError{Message: err.Error(), Status: int64(statusOf(err))})
		_ = events.send(event)
	}
	return nil
}

type eventWriter struct {
	w       http.ResponseWriter
	started bool
	buffer  []byte
	// err is why the last event could not be sent.
	err error
}

func (e *eventWriter) start() {
	if !e.started {
		e.started = true
		header := e.w.Header()
		header.Set("Content-Type", eventStreamType)
		header.Set("Cache-Control", "no-cache")
		// nginx would otherwise hold the events back.
		header.Set("X-Accel-Buffering", "no")
		e.w.WriteHeader(http.StatusOK)
	}
}

// next begins an event, for its JSON to be appended and then sent.
func (e *eventWriter) next() []byte { return append(e.buffer[:0], "data: "...) }

func (e *eventWriter) send(event []byte) error {
	e.start()
	e.buffer = append(event, "\n\n"...) //nolint:gocritic // event grew out of the buffer
	if _, e.err = e.w.Write(e.buffer); e.err == nil {
		e.err = http.NewResponseController(e.w).Flush()
	}
	return e.err
}
