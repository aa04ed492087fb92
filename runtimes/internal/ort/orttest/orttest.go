// Package orttest sets tests up to run real ONNX Runtime.
package orttest

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

// Host returns a host with an empty cache of its own and a quiet logger. Its
// library is the one that ORTSERVE_ORT_LIB names, or else the CPU build in the
// user's cache, which is fetched once for all tests.
func Host(t testing.TB) runtimes.Host {
	t.Helper()
	path, err := sharedLibrary()
	if err != nil {
		t.Fatal(err)
	}
	return runtimes.Host{
		CacheDir:      t.TempDir(),
		MaxCacheBytes: 16 << 30,
		Library:       path,
		Threads:       2,
		MaxQueue:      256,
		Memory:        runtimes.NewBudget(6 << 30),
		Logger:        slog.New(slog.DiscardHandler),
	}
}

// Source is the library of [Host].
func Source(t testing.TB) library.Source {
	t.Helper()
	host := Host(t)
	return library.Source{Path: host.Library, CacheDir: host.CacheDir, Logger: host.Logger}
}

var sharedLibrary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ORTSERVE_ORT_LIB"); path != "" {
		return path, nil
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache := library.Source{CacheDir: filepath.Join(userCache, "ortserve"), Logger: slog.Default()}
	return cache.Fetch(context.Background(), library.CPU)
})
