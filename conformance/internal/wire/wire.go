// Package wire speaks the Open Inference Protocol as raw HTTP and raw gRPC
// messages, and keeps a record of what was said. It shares no encoder with the
// project's servers and clients, so that a misreading of the specification
// cannot cancel out.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/ortserve/ortserve/v2/inferencepb"
)

// maxReplyBytes bounds one reply after decompression, and one whole stream.
const maxReplyBytes = 128 << 20

// Options apply to every call of a transport.
type Options struct {
	Header  http.Header
	TLS     *tls.Config
	Timeout time.Duration
}

// Transport is what REST and gRPC have in common. An error is a [*Refusal]
// when the server said no, and anything else when it said nothing readable.
type Transport interface {
	// Call makes a call that carries no tensors. A health call whose answer
	// is "no" returns a Refusal.
	Call(ctx context.Context, op Op, model, version string) (Value, error)
	Infer(ctx context.Context, req Request) (*Reply, error)
	Stream(ctx context.Context, req Request) ([]*Reply, error)
}

// Op is a call that carries no tensors.
type Op int

// The protocol's calls, then those of Triton's extensions.
const (
	ServerLive Op = iota
	ServerReady
	ModelReady
	ServerMetadata
	ModelMetadata
	ModelConfig
	ModelStatistics
	Index
	ReadyIndex
	Load
	Unload
)

// Request is an inference request. Nothing checks that it is a valid one.
type Request struct {
	Model      string         `json:"-"`
	Version    string         `json:"-"`
	ID         string         `json:"id,omitempty"`
	Parameters map[string]any `json:"parameters,omitempty"`
	Inputs     []Tensor       `json:"inputs"`
	Outputs    []Output       `json:"outputs,omitempty"`
	// Raw sends the inputs in the binary layout: behind the JSON over REST,
	// and as raw_input_contents over gRPC.
	Raw bool `json:"-"`
}

// Output is a requested output.
type Output struct {
	Name       string         `json:"name"`
	Parameters map[string]any `json:"parameters,omitempty"`
}

// Reply is an inference reply, read as leniently as it can be so that one
// defect breaks one rule.
type Reply struct {
	Model      string
	Version    string
	ID         string
	Parameters map[string]any
	Outputs    []Tensor

	// Header and JSON are set over REST, and Message over gRPC.
	Header  http.Header
	JSON    Value
	Message *inferencepb.ModelInferResponse
}

// Output finds an output by name.
func (r *Reply) Output(name string) (Tensor, bool) {
	for _, output := range r.Outputs {
		if output.Name == name {
			return output, true
		}
	}
	return Tensor{}, false
}

// Refusal is an answer other than success.
type Refusal struct {
	// Status and Header are set over REST, and Code over gRPC.
	Status int
	Header http.Header
	Code   codes.Code
	// Body is the HTTP body or the gRPC status message.
	Body string
}

func (r *Refusal) Error() string {
	label := r.Code.String()
	if r.Status != 0 {
		label = fmt.Sprintf("HTTP %d", r.Status)
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(r.Body), "\n")
	if firstLine == "" {
		return label
	}
	return label + ": " + firstLine
}

// Class is the meaning of a refusal, whichever transport carried it.
type Class string

// The classes of refusal.
const (
	NotRefused    Class = ""
	Invalid       Class = "invalid request"
	NotFound      Class = "not found"
	Unimplemented Class = "not implemented"
	Denied        Class = "denied"
	Exhausted     Class = "too large or too many"
	ServerFault   Class = "server fault"
)

// ClassOf classifies an error that a transport returned.
func ClassOf(err error) Class {
	r, ok := errors.AsType[*Refusal](err)
	switch {
	case !ok:
		return NotRefused
	case r.Status == http.StatusNotFound, r.Code == codes.NotFound:
		return NotFound
	case r.Status == http.StatusMethodNotAllowed, r.Status == http.StatusNotImplemented, r.Code == codes.Unimplemented:
		return Unimplemented
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden,
		r.Code == codes.Unauthenticated, r.Code == codes.PermissionDenied:
		return Denied
	case r.Status == http.StatusRequestEntityTooLarge, r.Status == http.StatusTooManyRequests, r.Code == codes.ResourceExhausted:
		return Exhausted
	case r.Status/100 == 4, r.Code == codes.InvalidArgument, r.Code == codes.OutOfRange:
		return Invalid
	default:
		return ServerFault
	}
}
