package standin

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/require"
)

// WithBrokenKernel runs work while every kernel whose mangled name contains part fails to launch.
func (g *GPU) WithBrokenKernel(part string, work func()) { g.with("STANDIN_BROKEN_KERNEL", part, work) }

// WithLargestAllocation runs work on GPUs that have no memory for any larger block.
func (g *GPU) WithLargestAllocation(bytes int, work func()) {
	g.with("STANDIN_LARGEST_ALLOCATION", strconv.Itoa(bytes), work)
}

// WithIllegalAddress runs work on GPUs whose kernels have faulted, which every wait reports.
func (g *GPU) WithIllegalAddress(work func()) { g.with("STANDIN_LOST", "1", work) }

func (g *GPU) with(variable, value string, work func()) {
	require.NoError(g.t, os.Setenv(variable, value))
	defer func() { require.NoError(g.t, os.Unsetenv(variable)) }()
	work()
}

// WithoutDriver runs work with the driver's library gone. It must come before any use of the GPU.
func (g *GPU) WithoutDriver(work func()) {
	driver := filepath.Join(filepath.Dir(g.trace), "libcuda.so.1")
	require.NoError(g.t, os.Rename(driver, driver+".gone"))
	defer func() { require.NoError(g.t, os.Rename(driver+".gone", driver)) }()
	work()
}
