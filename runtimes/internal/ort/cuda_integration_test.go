//go:build integration && linux

package ort

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

func TestRealCUDABuildWithoutAGPU(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.skipIfInstalled("libcuda.so.1", "libcudart.so.13", "libcudnn.so.9")
		s.hideInstalled()
		userCache, err := os.UserCacheDir()
		require.NoError(s, err)
		s.source.CacheDir = filepath.Join(userCache, "ortserve")
		require.NoError(s, Fetch(s.Context(), s.source, "cuda"))
		s.assertStartFails("cuda", "no NVIDIA driver")

		s.installDriver()
		s.assertStartFails("cuda", "needs CUDA 13", "libcublas.so.13", "libcudart.so.13", "cuDNN 9 is missing")

		// With empty files for NVIDIA's libraries, the provider itself must refuse.
		needs := library.PinnedCUDANeeds()
		for _, name := range append(needs.Runtime, needs.CuDNN) {
			s.compile(s.system+"/"+name, "")
		}
		s.assertStartFails("cuda", "does not start", library.CUDAProvider)

		s.requireStartsOnCPU("auto")
		assert.True(s, library.HasCUDA(process.loaded))
		assert.Contains(s, s.log.String(), "leaving a GPU unused")
		session, err := openIdentity()
		require.NoError(s, err, "the CUDA build opens sessions on the CPU")
		require.NoError(s, session.Close())
	})
}
