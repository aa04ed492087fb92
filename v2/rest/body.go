package rest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/inflight"
)

// maxPooledBytes keeps a rare huge message from staying in the pool.
const maxPooledBytes = 8 << 20

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func newBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func recycle(buffer *bytes.Buffer) {
	if buffer.Cap() <= maxPooledBytes {
		buffer.Reset()
		buffers.Put(buffer)
	}
}

// body is a request's body, read before any handler runs. net/http watches for
// a client's disconnect only once the body is at its end.
type body struct {
	buffer *bytes.Buffer
	err    error
	// unread is what the client may still be sending, after an error.
	unread  io.Reader
	timeout time.Duration
	hold    *inflight.Hold
}

// readBody replaces r's body with a decompressed copy. The caller releases its hold.
func readBody(w *replyWriter, r *http.Request, limits v2.Limits) *body {
	b := &body{buffer: newBuffer(), timeout: limits.BodyTimeout, hold: (*inflight.Budget)(limits.Memory).Hold()}
	source := r.Body
	r.Body = b
	if source == nil || source == http.NoBody {
		return b
	}
	encoding := r.Header.Get("Content-Encoding")
	paced := &pacedReader{source: source, control: w.control, timeout: limits.BodyTimeout}
	if err := b.fill(paced, r.ContentLength, encoding, limits); err != nil {
		b.hold.Release()
		b.discard(explainBodyError(err, encoding, limits))
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				b.unread = source
			}
		}
		return b
	}
	// A deadline left in place would cancel a long call.
	_ = w.control.SetReadDeadline(time.Time{})
	r.ContentLength = int64(b.buffer.Len())
	if encoding != "" {
		r.Header = r.Header.Clone()
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	}
	return b
}

func (b *body) fill(source io.Reader, declared int64, encoding string, limits v2.Limits) error {
	limit := limits.MaxRequestBytes
	if declared > limit {
		return v2.Errorf(v2.TooLarge, "the request has %d bytes; the limit is %d (--max-request-bytes)", declared, limit)
	}
	if err := (*inflight.Budget)(limits.Memory).Expect(declared); err != nil {
		return err
	}
	// Both sides of decompression are capped, since either can be the endless one.
	sent := http.MaxBytesReader(nil, io.NopCloser(source), limit)
	plain, err := decompress(sent, encoding)
	if err != nil {
		return err
	}
	if _, err := b.buffer.ReadFrom(&chargingReader{source: http.MaxBytesReader(nil, io.NopCloser(plain), limit), hold: b.hold}); err != nil {
		return err
	}
	// A decompressor may stop short of the body's end.
	_, err = io.Copy(io.Discard, sent)
	return err
}

func explainBodyError(err error, encoding string, limits v2.Limits) error {
	_, passedLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case v2.KindOf(err) == v2.TooLarge, v2.KindOf(err) == v2.Overloaded:
		return err
	case passedLimit && encoding != "":
		return v2.Errorf(v2.TooLarge, "the request has more than %d bytes once decompressed (--max-request-bytes)", limits.MaxRequestBytes)
	case passedLimit:
		return v2.Errorf(v2.TooLarge, "the request has more than %d bytes (--max-request-bytes)", limits.MaxRequestBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return withStatus(http.StatusRequestTimeout, "the request's body stalled: less than 64 KiB came in %s (--body-timeout)", limits.BodyTimeout)
	case errors.Is(err, errUnknownEncoding):
		return withStatus(http.StatusUnsupportedMediaType, "%v", err)
	case encoding != "":
		return v2.Errorf(v2.Invalid, "the request's body is cut off, or is not the %s that its Content-Encoding says: %w", encoding, err)
	}
	return v2.Errorf(v2.Invalid, "the request's body is cut off: %w", err)
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.buffer.Read(p)
	if err != nil {
		b.discard(err)
	}
	return n, err
}

// discard frees the buffer, and leaves err for later reads.
func (b *body) discard(err error) {
	recycle(b.buffer)
	b.buffer, b.err = nil, err
}

func (*body) Close() error { return nil }

// decodeBody parses r's body and frees its memory, which decode must not keep.
// jsonLength is the header that says where binary data begins.
func decodeBody[T any](r *http.Request, jsonLength string, limits v2.Limits, decode func([]byte, v2.Limits) (T, error)) (decoded T, err error) {
	b := r.Body.(*body)
	if b.err != nil {
		return decoded, b.err
	}
	defer b.discard(http.ErrBodyReadAfterClose)
	// Tensor data is cheap, and only parsing tells it from other values. So a
	// body is charged for many of those only once it proves to have them.
	fewValues := limits
	fewValues.MaxRequestBytes = min(limits.MaxRequestBytes, inflight.Step)
	for _, allowed := range []v2.Limits{fewValues, limits} {
		if err := b.hold.Set(bodyCost(b.buffer.Bytes(), jsonLength, allowed)); err != nil {
			return decoded, err
		}
		if decoded, err = decode(b.buffer.Bytes(), allowed); v2.KindOf(err) != v2.TooLarge {
			break
		}
	}
	return decoded, err
}

// finish lets a client send the rest of a refused body. Most clients read no
// reply until they have, and would report a broken pipe in place of the reason.
func (b *body) finish(w *replyWriter) {
	if b.unread != nil && w.FlushError() == nil && w.control.SetReadDeadline(time.Now().Add(b.timeout)) == nil {
		_, _ = io.Copy(io.Discard, b.unread)
	}
}

// pacedReader gives each step of a body one timeout. Were it renewed at each
// read, a trickle of bytes could hold its memory for ever.
type pacedReader struct {
	source  io.Reader
	control *http.ResponseController
	timeout time.Duration
	// left is what the current step lacks.
	left int
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.left <= 0 {
		r.left = inflight.Step
		_ = r.control.SetReadDeadline(time.Now().Add(r.timeout))
	}
	// A chunked body's reader would try to fill all of p.
	n, err := r.source.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}
