package route

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/v2/sse"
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

// SendEvent writes value as JSON.
func SendEvent(events *sse.Writer, value any) error {
	line, err := Line(value)
	if err != nil {
		return err
	}
	return events.SendLine(line)
}

// Line is value as JSON that every client reads as one line.
func Line(value any) ([]byte, error) {
	var line bytes.Buffer
	if err := encode(&line, value); err != nil {
		return nil, err
	}
	// Python's clients take U+0085 for the end of a line. The encoder escapes the others.
	return bytes.ReplaceAll(bytes.TrimSpace(line.Bytes()), []byte("\u0085"), []byte(`\u0085`)), nil
}
