package rest

import (
	"bytes"
	"io"
	"net/http"
	"strconv"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/inflight"
)

// What JSON's structure takes once parsed, which its size does not tell: "0,"
// may become an element of two INT64 tensors, and {"":0} a map.
const (
	bytesPerElement = 16
	bytesPerValue   = 64
	bytesPerObject  = 384
)

// bodyCost estimates the memory that a body comes to, whichever API parses it.
// Counting punctuation, in strings too, errs upward and takes no parsing.
// jsonLength is the header that says where binary data begins.
func bodyCost(body []byte, jsonLength string, limits v2.Limits) int64 {
	text := body
	if n, err := strconv.Atoi(jsonLength); err == nil && n > 0 && n < len(body) {
		text = body[:n]
	}
	count := func(c byte) int64 { return int64(bytes.Count(text, []byte{c})) }
	elements, most := count(',')+count('['), int64(limits.MaxJSONValues())
	return inflight.Cost(int64(len(body))) + elements*bytesPerElement +
		min(elements, most)*bytesPerValue + min(count('{'), most/2)*bytesPerObject
}

// chargingReader charges a request for its body as that arrives.
type chargingReader struct {
	source io.Reader
	hold   *inflight.Hold
	size   int64
}

func (r *chargingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.size += int64(n)
	if refusal := r.hold.Receiving(r.size); refusal != nil {
		return n, refusal
	}
	return n, err
}

// charging has route's handler find an error in place of a body that does not fit.
func charging(route Route, limits v2.Limits) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b := r.Body.(*body); b.err == nil {
			if err := b.hold.Set(bodyCost(b.buffer.Bytes(), "", limits) + route.Growth*int64(b.buffer.Len())); err != nil {
				b.discard(err)
			}
		}
		route.Handler.ServeHTTP(w, r)
	})
}
