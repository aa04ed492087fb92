package openai

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/v2/sse"
)

// EndOfStream is a stream's last event, which is not JSON.
const EndOfStream = "[DONE]"

// Output takes a reply, either whole or as events. Each is a value to encode as
// JSON, and comes with the result as far as it is known.
type Output interface {
	Whole(result *codecs.Result, reply any) error
	Event(result *codecs.Result, event any) error
}

type httpOutput struct {
	api route.API
	w   http.ResponseWriter
	r   *http.Request
	// events is nil until the first.
	events *sse.Writer
}

func (o *httpOutput) Whole(result *codecs.Result, reply any) error {
	route.Report(o.w, result.Ignored, result.Warnings)
	return route.WriteJSON(o.w, http.StatusOK, reply)
}

func (o *httpOutput) Event(result *codecs.Result, event any) error {
	if o.events == nil {
		route.Report(o.w, result.Ignored, result.Warnings)
		o.events = sse.NewWriter(o.w)
	}
	return route.SendEvent(o.events, event)
}

// finish reports an error as an event only once the status has gone out.
func (o *httpOutput) finish(err error) error {
	if o.events == nil || !o.events.Started() {
		return err
	}
	// If these writes fail, the client has gone.
	if err != nil {
		o.api.Log(o.r, err)
		_ = route.SendEvent(o.events, Failure(err))
	}
	_ = o.events.SendLine([]byte(EndOfStream))
	return nil
}
