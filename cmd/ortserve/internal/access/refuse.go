package access

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/ortserve/ortserve/codecs/anthropic"
)

// lingerTime is how long a refused client may go on sending its body.
const lingerTime = 5 * time.Second

// Refuse answers a request before it is routed or its body is kept. The reason
// is our own text, in ASCII.
func Refuse(w http.ResponseWriter, r *http.Request, status int, reason string) {
	body := `{"error":` + strconv.Quote(reason) + `}`
	if r.Header.Get(anthropic.VersionHeader) != "" {
		body = anthropic.ErrorBody(status, reason)
	}
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	isSending := r.ProtoMajor == 1 && r.ContentLength != 0
	if isSending {
		header.Set("Connection", "close")
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	// Most clients read no reply until they have sent all, and would report a
	// broken pipe in place of the reason.
	control := http.NewResponseController(w)
	if isSending && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil && control.Flush() == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}
