package soaktest

// These hazards would leave something behind: connections, workers or files.

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func (s *soak) holdIdleConnections(ctx context.Context) error {
	var dialer net.Dialer
	for _, address := range slices.Repeat([]string{strings.TrimPrefix(s.server.URL, "http://"), s.server.GRPCAddress}, 150) {
		connection, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		defer connection.Close()
	}
	probe, err := http.NewRequestWithContext(ctx, http.MethodGet, s.client.url+"/v2/health/live", nil)
	if err != nil {
		return err
	}
	_, err = s.client.expectOf(probe, http.StatusOK)
	return err
}

const crashingHook = `import os

def preprocess(request):
    if request["inputs"] == ["crash"]:
        os._exit(3)
    return request
`

func (s *soak) crashWorker(ctx context.Context) error {
	_, err := s.client.grpc.Infer(ctx, question{model: "crashes", texts: []string{"crash"}}.request())
	if err := wantFailure(err, v2.Internal, "worker"); err != nil {
		return err
	}
	// On a busy machine, a restart can take longer than calls wait for it.
	return until(ctx, "a new worker", func() (bool, error) {
		c := s.hazardModel("crashes").anyCall()
		got, err := c.send(ctx, func() {})
		if v2.KindOf(err) == v2.NotReady {
			return false, nil
		}
		s.check(c, got, err)
		return true, nil
	})
}

// newCache has no graphs, but shares the user's native library.
func newCache(t *testing.T) string {
	caches, err := os.UserCacheDir()
	require.NoError(t, err)
	library, cache := filepath.Join(cmp.Or(os.Getenv("ORTSERVE_CACHE_DIR"), filepath.Join(caches, "ortserve")), "onnxruntime"), t.TempDir()
	require.NoError(t, os.MkdirAll(library, 0o755))
	require.NoError(t, os.Symlink(library, filepath.Join(cache, "onnxruntime")))
	return cache
}

func (s *soak) cachedGraphs() (count int, err error) {
	entries, err := os.ReadDir(filepath.Join(s.cache, "graphs"))
	for _, entry := range entries {
		if entry.IsDir() {
			count++
		}
	}
	return count, err
}

func (s *soak) touchWeights(ctx context.Context) error {
	m := s.hazardModel("touched")
	if err := os.Chtimes(filepath.Join(s.dir, m.name, "model.safetensors"), time.Time{}, time.Now()); err != nil {
		return err
	}
	s.reloads.Add(1)
	if err := s.server.GRPC.LoadModel(ctx, m.name, nil); err != nil {
		return err
	}
	s.askAgain(ctx, m)
	return until(ctx, fmt.Sprint("the cache to return to ", s.graphs, " graphs"), func() (bool, error) {
		count, err := s.cachedGraphs()
		return count <= s.graphs, err
	})
}
