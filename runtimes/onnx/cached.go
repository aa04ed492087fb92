package onnx

import (
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
)

// Cached lists the graphs, the copies of external data and the native libraries in a host's cache.
func Cached(host runtimes.Host) []cached.Item {
	host = host.WithDefaults()
	return append(store.New(host.CacheDir, host.MaxCacheBytes).Items(), libraryOf(host).Items()...)
}
