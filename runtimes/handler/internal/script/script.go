// Package script is what a handler's two languages have in common.
package script

import (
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

// Failure is the error for an exception in a handler, which is a 400 on every
// API, as it is on Inference Endpoints.
func Failure(message string) error {
	return &v2.StatusError{Status: http.StatusBadRequest, Message: message}
}
