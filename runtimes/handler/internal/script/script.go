// Package script is what a handler's two languages have in common.
package script

import (
	"context"
	"encoding/json"
	"net/http"

	v2 "github.com/ortserve/ortserve/v2"
)

// The functions that a handler may define.
const (
	Preprocess  = "preprocess"
	Postprocess = "postprocess"
	OnChunk     = "on_chunk"
	// Endpoint stands for the one instance of the class.
	Endpoint = "EndpointHandler"
)

// Hooks are the functions that run around a model.
var Hooks = []string{Preprocess, Postprocess, OnChunk}

// Script is a loaded handler, safe for concurrent use.
type Script interface {
	Defines(function string) bool
	// CheckQueue refuses a new request while too many calls wait. Call does so
	// for Preprocess and Endpoint, and never for a request that is under way.
	CheckQueue() error
	// Call returns the function's value as JSON, in which NaN is null and the
	// infinities are strings. Arguments have the types of [v2.Parameters], or
	// are [json.RawMessage]. The value of OnChunk comes in a list, followed by
	// its last argument as the call left it.
	Call(ctx context.Context, function string, arguments ...any) (json.RawMessage, error)
	Close() error
}

// Failure is the error for an exception in a handler, which is a 400 on every
// API, as it is on Inference Endpoints.
func Failure(message string) error {
	return &v2.StatusError{Status: http.StatusBadRequest, Message: message}
}
