//go:build long

package library

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// After a change of Version, the failures here give the new checksums.
func TestPinsMatchThePublishedPackages(t *testing.T) {
	for name, release := range releases {
		for _, manager := range release.managers() {
			t.Run(name+" "+manager.tool, func(t *testing.T) {
				library, err := manager.download(t.Context(), slog.New(slog.DiscardHandler), t.TempDir())
				require.NoError(t, err)
				if strings.HasSuffix(name, string(CUDA)) {
					needs, err := ReadCUDANeeds(library)
					require.NoError(t, err)
					pinned := PinnedCUDANeeds()
					assert.ElementsMatch(t, pinned.Runtime, needs.Runtime)
					assert.Equal(t, pinned.Major, needs.Major)
					assert.Equal(t, pinned.CuDNN, needs.CuDNN)
				}
			})
		}
	}
}
