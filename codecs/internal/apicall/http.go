package apicall

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/sse"
)

// Server makes calls of HTTP requests.
type Server struct {
	API     route.API
	Backend codecs.Backend
	// EndStream, unless nil, writes the last events of a stream that has begun. err may be nil.
	EndStream func(events *sse.Writer, err error)
}

// Post reads a body, and holds its model open until answer has written the reply.
// The members that trees names keep the order of their keys, which the model must follow.
func (s Server) Post(tasks []string, answer func(*Call) error, trees ...string) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := s.API.ReadObject(r, trees...)
		if err != nil {
			return err
		}
		return s.Answer(w, r, body, tasks, answer)
	}
}

// Answer is Post for a body that has been read.
func (s Server) Answer(w http.ResponseWriter, r *http.Request, body v2.Parameters, tasks []string, answer func(*Call) error) error {
	name, err := route.ChooseModel(s.Backend, r, route.Take(body, "model"))
	if err != nil {
		return err
	}
	model, release, err := s.Backend.Acquire(r.Context(), name, tasks)
	if err != nil {
		return err
	}
	defer release()
	out := &httpOutput{w, sse.NewWriter(w)}
	c := New(r.Context(), model, body, out)
	c.ServerVersion = s.API.Version
	if err = answer(c); !out.events.Started() {
		return err
	}
	// The status has gone out, so only an event can report an error.
	if err != nil {
		s.API.Log(r, err)
	}
	if s.EndStream != nil {
		s.EndStream(out.events, err)
	}
	return nil
}

// Event is one whose member "type" is also sent as its name.
type Event map[string]any

type httpOutput struct {
	w      http.ResponseWriter
	events *sse.Writer
}

func (o *httpOutput) Whole(result *codecs.Result, reply any) error {
	route.Report(o.w, result.Ignored, result.Warnings)
	return route.WriteJSON(o.w, http.StatusOK, reply)
}

func (o *httpOutput) Event(result *codecs.Result, event any) error {
	line, err := route.Line(event)
	if err != nil {
		return err
	}
	if !o.events.Started() {
		route.Report(o.w, result.Ignored, result.Warnings)
	}
	if named, hasName := event.(Event); hasName {
		return o.events.SendNamed(named["type"].(string), line)
	}
	return o.events.SendLine(line)
}
