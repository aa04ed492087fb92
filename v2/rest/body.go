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
}

// readBody replaces r's body with a decompressed copy.
func readBody(w *replyWriter, r *http.Request, limits v2.Limits) *body {
	b := &body{timeout: limits.BodyTimeout}
	source := r.Body
	r.Body = b
	if source == nil || source == http.NoBody {
		b.buffer = new(bytes.Buffer)
		return b
	}
	b.buffer = newBuffer()
	encoding := r.Header.Get("Content-Encoding")
	err := b.fill(&idleReader{source, w.control, limits.BodyTimeout}, r.ContentLength, encoding, limits.MaxRequestBytes)
	if err != nil {
		b.err = explainBodyError(err, encoding, limits)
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

func (b *body) fill(source io.Reader, declared int64, encoding string, limit int64) error {
	if declared > limit {
		return v2.Errorf(v2.TooLarge, "the request has %d bytes; the limit is %d (--max-request-bytes)", declared, limit)
	}
	// Both sides of decompression are capped, since either can be the endless one.
	sent := http.MaxBytesReader(nil, io.NopCloser(source), limit)
	plain, err := decompress(sent, encoding)
	if err != nil {
		return err
	}
	if _, err := b.buffer.ReadFrom(http.MaxBytesReader(nil, io.NopCloser(plain), limit)); err != nil {
		return err
	}
	// A decompressor may stop short of the body's end.
	_, err = io.Copy(io.Discard, sent)
	return err
}

func explainBodyError(err error, encoding string, limits v2.Limits) error {
	_, passedLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case v2.KindOf(err) == v2.TooLarge:
		return err
	case passedLimit && encoding != "":
		return v2.Errorf(v2.TooLarge, "the request has more than %d bytes once decompressed (--max-request-bytes)", limits.MaxRequestBytes)
	case passedLimit:
		return v2.Errorf(v2.TooLarge, "the request has more than %d bytes (--max-request-bytes)", limits.MaxRequestBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return withStatus(http.StatusRequestTimeout,
			v2.Errorf(v2.Invalid, "the request's body paused for more than %s (--body-timeout)", limits.BodyTimeout))
	case errors.Is(err, errUnknownEncoding):
		return withStatus(http.StatusUnsupportedMediaType, v2.Errorf(v2.Invalid, "%w", err))
	case encoding != "":
		return v2.Errorf(v2.Invalid, "the request's body is cut off, or is not the %s that its Content-Encoding says: %w", encoding, err)
	}
	return v2.Errorf(v2.Invalid, "the request's body is cut off: %w", err)
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	return b.buffer.Read(p)
}

func (*body) Close() error { return nil }

// decodeBody parses r's body and frees its memory, which decode must not keep.
func decodeBody[T any](r *http.Request, decode func([]byte) (T, error)) (decoded T, err error) {
	b := r.Body.(*body)
	if b.err != nil {
		return decoded, b.err
	}
	buffer := b.buffer
	b.buffer, b.err = nil, http.ErrBodyReadAfterClose
	defer recycle(buffer)
	return decode(buffer.Bytes())
}

// finish lets a client send the rest of a refused body. Most clients read no
// reply until they have, and would report a broken pipe in place of the reason.
func (b *body) finish(w *replyWriter) {
	if b.unread != nil && w.FlushError() == nil && w.control.SetReadDeadline(time.Now().Add(b.timeout)) == nil {
		_, _ = io.Copy(io.Discard, b.unread)
	}
}

// idleReader fails a read that waits longer than timeout.
type idleReader struct {
	source  io.Reader
	control *http.ResponseController
	timeout time.Duration
}

func (r *idleReader) Read(p []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(r.timeout))
	return r.source.Read(p)
}
