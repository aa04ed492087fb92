package server

import (
	"slices"

	"github.com/ortserve/ortserve/models/hub"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/handler"
	"github.com/ortserve/ortserve/runtimes/onnx"
)

// Cached lists all that servers have kept in a host's cache, and in the Hugging Face cache.
func Cached(host runtimes.Host) []cached.Item {
	return slices.Concat(onnx.Cached(host), handler.Cached(host), hub.New(hub.Options{Logger: host.Logger}).Cached())
}
