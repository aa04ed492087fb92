package rest

import (
	"errors"
	"net/http"
	"os"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/cloudevents"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
	"github.com/ortserve/ortserve/v2/sse"
)

// eventAppender adds the JSON for one part of a reply to dst.
type eventAppender func(dst []byte, part *v2.InferResponse) ([]byte, error)

// stream answers with server-sent events.
func (s *server) stream(w http.ResponseWriter, r *http.Request, req *wire.Request, appendEvent eventAppender) error {
	streamer, err := extension[v2.Streamer](s.service, "streaming")
	if err != nil {
		return err
	}
	if req.Binary.Any() {
		return v2.Errorf(v2.Invalid, "an event stream is text, so it cannot carry binary outputs; ask for none, or call infer")
	}
	events := sse.NewWriter(w)
	var sendErr error
	send := func(part *v2.InferResponse) error {
		part = identified(part, req)
		if err := chargeJSON(r.Context(), part, req.Binary); err != nil {
			return err
		}
		event, err := appendEvent(events.Next(), part)
		if err != nil {
			return err
		}
		if !events.Started() {
			cloudevents.Describe(part.ModelName, part.ID, w.Header().Set)
		}
		sendErr = events.Send(event)
		return sendErr
	}
	err = s.protect(r, func() error { return streamer.InferStream(r.Context(), &req.InferRequest, send) })
	switch {
	case errors.Is(sendErr, os.ErrDeadlineExceeded):
		s.Logger.Warn("stream closed", "path", r.URL.Path, "error", sendErr)
	case err == nil:
		events.Start()
	case !events.Started():
		return err
	default:
		s.report(r, err)
		members := errorMembers(err)
		members["status"] = int64(statusOf(err))
		event, _ := wire.AppendValue(events.Next(), members)
		_ = events.Send(event)
	}
	return nil
}
