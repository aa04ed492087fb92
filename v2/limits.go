package v2

import (
	"cmp"
	"time"
)

// Limits bound what a transport accepts. A zero field takes its default.
type Limits struct {
	// MaxRequestBytes caps a request after decompression (--max-request-bytes).
	MaxRequestBytes int64
	// MaxJSONDepth caps the nesting of a JSON body (--max-json-depth).
	MaxJSONDepth int
	// MaxTensorRank caps a tensor's dimensions (--max-tensor-rank).
	MaxTensorRank int
	// HeaderTimeout bounds reading a request's headers (--header-timeout).
	HeaderTimeout time.Duration
	// BodyTimeout bounds a pause in a request's body (--body-timeout).
	BodyTimeout time.Duration
	// StreamTimeout bounds the wait for a stalled reader (--stream-timeout).
	StreamTimeout time.Duration
}

// WithDefaults fills the zero fields.
func (l Limits) WithDefaults() Limits {
	return Limits{
		MaxRequestBytes: cmp.Or(l.MaxRequestBytes, 64<<20),
		MaxJSONDepth:    cmp.Or(l.MaxJSONDepth, 64),
		MaxTensorRank:   cmp.Or(l.MaxTensorRank, 32),
		HeaderTimeout:   cmp.Or(l.HeaderTimeout, 10*time.Second),
		BodyTimeout:     cmp.Or(l.BodyTimeout, 30*time.Second),
		StreamTimeout:   cmp.Or(l.StreamTimeout, 30*time.Second),
	}
}
