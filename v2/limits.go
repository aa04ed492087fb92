package v2

import (
	"cmp"
	"math"
	"time"
)

// Limits bound what a transport accepts. A zero field takes its default.
type Limits struct {
	// MaxRequestBytes caps a request after decompression (--max-request-bytes).
	MaxRequestBytes int64
	// Memory bounds all requests in flight (--max-request-memory). The default
	// is a budget for each server, of 16 requests' bytes and at least 1 GiB.
	Memory *RequestMemory
	// MaxJSONDepth caps the nesting of a JSON body (--max-json-depth).
	MaxJSONDepth int
	// MaxTensorRank caps a tensor's dimensions (--max-tensor-rank).
	MaxTensorRank int
	// HeaderTimeout bounds reading a request's headers (--header-timeout).
	HeaderTimeout time.Duration
	// BodyTimeout bounds the wait for each 64 KiB of a request's body (--body-timeout).
	BodyTimeout time.Duration
	// StreamTimeout bounds the wait for a stalled reader (--stream-timeout).
	StreamTimeout time.Duration
}

// WithDefaults fills the zero fields.
func (l Limits) WithDefaults() Limits {
	l.MaxRequestBytes = cmp.Or(l.MaxRequestBytes, 64<<20)
	if l.Memory == nil {
		l.Memory = NewRequestMemory(max(16*min(l.MaxRequestBytes, math.MaxInt64/16), 1<<30))
	}
	l.MaxJSONDepth = cmp.Or(l.MaxJSONDepth, 64)
	l.MaxTensorRank = cmp.Or(l.MaxTensorRank, 32)
	l.HeaderTimeout = cmp.Or(l.HeaderTimeout, 10*time.Second)
	l.BodyTimeout = cmp.Or(l.BodyTimeout, 30*time.Second)
	l.StreamTimeout = cmp.Or(l.StreamTimeout, 30*time.Second)
	return l
}

// MaxJSONValues caps a body's values outside tensor data, which take far more
// memory than their text: one for every 64 bytes of MaxRequestBytes.
func (l Limits) MaxJSONValues() int {
	return int(min(max(l.MaxRequestBytes/64, 4096), math.MaxInt32))
}
