// Package sse writes and reads server-sent events, for every API that streams.
package sse

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"net/http"
)

// ContentType is that of an event stream.
const ContentType = "text/event-stream"

// Writer holds the status back until its first event, so that an error before
// that can be a plain HTTP error.
type Writer struct {
	w       http.ResponseWriter
	started bool
	buffer  []byte
}

// NewWriter writes nothing yet.
func NewWriter(w http.ResponseWriter) *Writer { return &Writer{w: w} }

// Started reports whether the status and the headers have gone out.
func (e *Writer) Started() bool { return e.started }

// Start writes them, if no event has.
func (e *Writer) Start() {
	if !e.started {
		e.started = true
		header := e.w.Header()
		header.Set("Content-Type", ContentType)
		header.Set("Cache-Control", "no-cache")
		// nginx would otherwise hold the events back.
		header.Set("X-Accel-Buffering", "no")
		e.w.WriteHeader(http.StatusOK)
	}
}

// Next begins an event, for one line to be appended in place and then sent.
func (e *Writer) Next() []byte { return append(e.buffer[:0], "data: "...) }

// SendLine is Send for a line that exists already.
func (e *Writer) SendLine(data []byte) error { return e.Send(append(e.Next(), data...)) }

// SendNamed is SendLine for an event that has a name, which must be one line.
func (e *Writer) SendNamed(name string, data []byte) error {
	return e.Send(append(fmt.Appendf(e.buffer[:0], "event: %s\ndata: ", name), data...))
}

// Send writes an event that Next began, and flushes it.
func (e *Writer) Send(event []byte) error {
	e.Start()
	e.buffer = append(event, "\n\n"...) //nolint:gocritic // event grew out of the buffer
	if _, err := e.w.Write(e.buffer); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}

// Read gives each event's data, which the next overwrites. A line over
// maxLineBytes is an error, and an error ends the events.
func Read(stream io.Reader, maxLineBytes int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxLineBytes)
		var data []byte
		for lines.Scan() {
			if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
				data = append(append(data, value...), '\n')
			} else if len(lines.Bytes()) == 0 && len(data) > 0 {
				if !yield(bytes.TrimSpace(data), nil) {
					return
				}
				data = data[:0]
			}
		}
		if lines.Err() != nil || len(data) > 0 {
			yield(bytes.TrimSpace(data), lines.Err())
		}
	}
}
