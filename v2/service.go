// Package v2 holds the types of the Open Inference Protocol (KServe V2) and
// the Service that servers implement and clients call. The wire formats live
// in the rest and rpc subpackages.
package v2

import "context"

// Service is the protocol's six calls. An empty version means the model's
// default one. Implementations are safe for concurrent use, and their errors
// carry a [Kind].
type Service interface {
	ServerLive(ctx context.Context) (bool, error)
	ServerReady(ctx context.Context) (bool, error)
	ServerMetadata(ctx context.Context) (*ServerMetadata, error)
	ModelReady(ctx context.Context, name, version string) (bool, error)
	ModelMetadata(ctx context.Context, name, version string) (*ModelMetadata, error)
	Infer(ctx context.Context, req *InferRequest) (*InferResponse, error)
}

// Streamer is a Service that can answer one request in several parts.
type Streamer interface {
	// InferStream calls send for each part, in order and on the calling
	// goroutine. It stops at send's first error and returns it.
	InferStream(ctx context.Context, req *InferRequest, send func(*InferResponse) error) error
}

// ServerMetadata describes a server.
type ServerMetadata struct {
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Extensions []string `json:"extensions"`
}

// ModelMetadata describes a model's tensors.
type ModelMetadata struct {
	Name     string           `json:"name"`
	Versions []string         `json:"versions,omitempty"`
	Platform string           `json:"platform"`
	Inputs   []TensorMetadata `json:"inputs"`
	Outputs  []TensorMetadata `json:"outputs"`
}

// TensorMetadata describes one input or output. A dimension of -1 is variable.
type TensorMetadata struct {
	Name       string     `json:"name"`
	Datatype   Datatype   `json:"datatype"`
	Shape      []int64    `json:"shape"`
	Parameters Parameters `json:"parameters,omitempty"`
	// Optional marks an input that a request may leave out. Only the model
	// configuration extension has a place for it on the wire.
	Optional bool `json:"-"`
}

// Parameters are the named values of a request, a reply or a tensor. Each is
// nil, bool, string, int64, uint64 (above the int64 range), float64, []any or
// map[string]any.
type Parameters map[string]any

// InferRequest is one inference call.
type InferRequest struct {
	ModelName    string
	ModelVersion string
	ID           string
	Parameters   Parameters
	Inputs       []Tensor
	// Outputs selects outputs. When empty, the model returns its usual ones.
	Outputs []RequestedOutput
	// Fields are the top-level JSON members that the protocol does not
	// define, such as inference_kwargs. gRPC has no place for them.
	Fields Parameters
}

// RequestedOutput names an output that the caller wants.
type RequestedOutput struct {
	Name       string     `json:"name"`
	Parameters Parameters `json:"parameters,omitempty"`
}

// InferResponse is the reply to an InferRequest, or one part of a streamed one.
type InferResponse struct {
	ModelName    string
	ModelVersion string
	ID           string
	Parameters   Parameters
	Outputs      []Tensor
}
