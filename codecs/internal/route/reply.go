package route

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// maxHeaderBytes keeps a reply's headers within the buffer of a common proxy.
const maxHeaderBytes = 1024

const warningsHeader = "X-Warnings"

// WriteJSON writes nothing if value does not encode.
func WriteJSON(w http.ResponseWriter, status int, value any) error {
	var body bytes.Buffer
	if err := encode(&body, value); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
	w.WriteHeader(status)
	// If the client has gone there is nobody left to tell.
	_, _ = w.Write(body.Bytes())
	return nil
}

// encode ends the JSON with a newline, and puts none inside it.
func encode(to *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encoding the reply: %w", err)
	}
	return nil
}

// Report names the ignored keys and gives the warnings in headers, because
// these APIs' bodies have no place for them.
func Report(w http.ResponseWriter, ignored, warnings []string) {
	if len(ignored) > 0 {
		w.Header().Set("X-Ignored-Parameters", headerText(strings.Join(ignored, ",")))
	}
	if len(warnings) > 0 {
		w.Header().Set(warningsHeader, headerText(strings.Join(slices.Concat(w.Header().Values(warningsHeader), warnings), "; ")))
	}
}

// headerText escapes all but printable ASCII, since the text holds a caller's keys.
func headerText(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case out.Len() >= maxHeaderBytes:
			return out.String() + "..."
		case r >= ' ' && r <= '~':
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Events writes server-sent events. The status waits for the first of them, so
// that an error before it can be a plain HTTP error.
type Events struct {
	w       http.ResponseWriter
	started bool
	buffer  bytes.Buffer
}

// NewEvents writes nothing yet.
func NewEvents(w http.ResponseWriter) *Events { return &Events{w: w} }

// Started reports whether the status and the headers have gone out.
func (e *Events) Started() bool { return e.started }

// Send writes value as JSON, and flushes it.
func (e *Events) Send(value any) error {
	e.buffer.Reset()
	e.buffer.WriteString("data: ")
	if err := encode(&e.buffer, value); err != nil {
		return err
	}
	e.buffer.WriteByte('\n')
	// Python's clients take U+0085 for the end of a line. The encoder escapes the others.
	return e.write(bytes.ReplaceAll(e.buffer.Bytes(), []byte("\u0085"), []byte(`\u0085`)))
}

// SendText writes one line that is not JSON, such as [DONE].
func (e *Events) SendText(line string) error { return e.write([]byte("data: " + line + "\n\n")) }

func (e *Events) write(event []byte) error {
	if !e.started {
		e.started = true
		header := e.w.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-cache")
		// nginx would otherwise hold the events back.
		header.Set("X-Accel-Buffering", "no")
	}
	if _, err := e.w.Write(event); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}
