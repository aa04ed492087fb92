// Package standin runs a test on ONNX Runtime's real CUDA provider without a GPU.
// NVIDIA's libraries are replaced by one that moves memory and runs no kernel.
// So all that the provider does on the host is real: placing nodes, checking
// inputs, choosing kernels, copying and waiting. Its arithmetic is not.
package standin

import (
	"bytes"
	_ "embed"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

//go:embed source/cuda.c
var source string

const traceVariable = "STANDIN_TRACE"

// Run calls test in a process of its own, which sees two GPUs of a compute
// capability such as 90. It fetches the CUDA build into the user's cache.
func Run(t *testing.T, capability int, test func(*GPU)) {
	if trace := os.Getenv(traceVariable); trace != "" {
		test(&GPU{t: t, trace: trace})
		return
	}
	userCache, err := os.UserCacheDir()
	require.NoError(t, err)
	path, err := library.Source{CacheDir: filepath.Join(userCache, "ortserve"), Logger: slog.Default()}.Fetch(t.Context(), library.CUDA)
	require.NoError(t, err)

	dir := t.TempDir()
	compile := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-O1", "-w", "-x", "c", "-", "-o", filepath.Join(dir, "libcuda.so.1"))
	compile.Stdin = strings.NewReader(source)
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
	needs := library.PinnedCUDANeeds()
	for _, name := range append(needs.Runtime, needs.CuDNN) {
		require.NoError(t, os.Symlink("libcuda.so.1", filepath.Join(dir, name)))
	}

	binary, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), binary, "-test.v", "-test.run", "^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+dir, "ORTSERVE_ORT_LIB="+path,
		traceVariable+"="+filepath.Join(dir, "trace"), "STANDIN_CAPABILITY="+strconv.Itoa(capability))
	output, err = cmd.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	require.True(t, bytes.Contains(output, []byte("--- PASS: "+t.Name())))
}

// GPU reports what the stand-in was asked to do.
type GPU struct {
	t     *testing.T
	trace string
}

// Event is one request of the device.
type Event struct {
	// Kind is allocate, free, pin, upload, download, copy, fill, launch or wait.
	// It is fault for what CUDA would refuse, and race for work on one stream
	// before another's was waited for. Work that a graph records is capture. A graph is
	// made by graph, run by replay and freed by ungraph, and is stale if memory was freed since.
	Kind   string
	Device int
	Bytes  int
	// Name is a kernel's mangled name, or the cause of a fault.
	Name string
}

// Events are in the order that they came.
type Events []Event

// Watch returns the events that work causes.
func (g *GPU) Watch(work func()) Events {
	g.Take()
	work()
	return g.Take()
}

// Take returns the events since it was last called.
func (g *GPU) Take() (events Events) {
	text, _ := os.ReadFile(g.trace) // There is none before the first event.
	require.NoError(g.t, os.WriteFile(g.trace, nil, 0o600))
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		device, _ := strconv.Atoi(fields[1])
		size, _ := strconv.Atoi(fields[2])
		events = append(events, Event{fields[0], device, size, fields[3]})
	}
	return events
}

// Of keeps the events of these kinds.
func (e Events) Of(kinds ...string) Events {
	return slices.DeleteFunc(slices.Clone(e), func(event Event) bool { return !slices.Contains(kinds, event.Kind) })
}

// Kinds lists each event's.
func (e Events) Kinds() (kinds []string) {
	for _, event := range e {
		kinds = append(kinds, event.Kind)
	}
	return kinds
}

// Bytes is the sum of the events' sizes.
func (e Events) Bytes() (total int) {
	for _, event := range e {
		total += event.Bytes
	}
	return total
}
