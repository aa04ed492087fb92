//go:build linux

package ort

import (
	"bytes"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// sandbox is a process of its own for one test, since a process loads one
// library and reads LD_LIBRARY_PATH as it starts. Its source names no library and
// has an empty cache.
type sandbox struct {
	*testing.T
	source library.Source
	log    *bytes.Buffer
	// real is a working library, system a folder that the loader searches first,
	// and beside the binary's folder.
	real, system, beside string
}

func inSandbox(t *testing.T, test func(sandbox)) {
	const variable = "ORTSERVE_TEST_SANDBOX"
	source := orttest.Source(t)
	if root := os.Getenv(variable); root != "" {
		s := sandbox{t, source, new(bytes.Buffer), source.Path, filepath.Join(root, "lib"), root}
		s.source.Path, s.source.Logger = "", slog.New(slog.NewTextHandler(s.log, nil))
		test(s)
		return
	}
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "lib"), 0o700))
	binary, err := os.Executable()
	require.NoError(t, err)
	path, err := library.Resolve(source.Path)
	require.NoError(t, err)
	placeFile(t, binary, filepath.Join(root, "test"))
	cmd := exec.CommandContext(t.Context(), filepath.Join(root, "test"), "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), variable+"="+root, "LD_LIBRARY_PATH="+filepath.Join(root, "lib"), "ORTSERVE_ORT_LIB="+path, "ORT_DISABLE_TELEMETRY=0")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	if bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

// placeFile makes a hard link if it can, and otherwise a copy.
func placeFile(t *testing.T, from, to string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o700))
	if os.Link(from, to) != nil {
		content, err := os.ReadFile(from)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(to, content, 0o700))
	}
	return to
}

// compile builds a shared library from a file in testdata, or an empty one.
func (s sandbox) compile(path, source string, flags ...string) string {
	input := os.DevNull
	if source != "" {
		input = filepath.Join("testdata", source)
	}
	output, err := exec.CommandContext(s.Context(), "cc", append([]string{"-shared", "-fPIC", "-o", path, "-x", "c", input}, flags...)...).CombinedOutput()
	require.NoError(s, err, "%s", output)
	return path
}

// hideInstalled shadows any ONNX Runtime on this machine with an old one.
func (s sandbox) hideInstalled() string {
	old := s.compile(filepath.Join(s.system, "libonnxruntime.so.1"), "old_runtime.c")
	require.NoError(s, os.Symlink(old, filepath.Join(s.system, "libonnxruntime.so")))
	if installed, err := library.Resolve("/usr/local/lib"); err == nil {
		s.Skipf("this machine has %s, which would be found", installed)
	}
	return old
}

func (s sandbox) requireStartsOnCPU(device string) {
	s.Helper()
	got, err := Start(s.Context(), s.source, device)
	require.NoError(s, err)
	require.Equal(s, Device{}, got)
}

func (s sandbox) assertStartFails(device string, mentions ...string) {
	s.Helper()
	_, err := Start(s.Context(), s.source, device)
	for _, part := range mentions {
		assert.ErrorContains(s, err, part)
	}
}

func TestParseDevice(t *testing.T) {
	for name, want := range map[string]Device{"": {}, "auto": {}, "cpu": {}, "cuda": {CUDA: true}, "cuda:3": {CUDA: true, Index: 3}} {
		device, auto, err := parseDevice(name)
		require.NoError(t, err)
		assert.Equal(t, want, device)
		assert.Equal(t, name == "" || name == "auto", auto)
	}
	for _, name := range []string{"gpu", "cuda:", "cuda:-1", "cuda:+1", "cuda:0,1", "cpu:0", "cuda:99999999999"} {
		_, err := Start(t.Context(), library.Source{}, name)
		assert.ErrorContains(t, err, "is not auto, cpu, cuda or cuda:N")
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestStartRefusesANamedLibraryAndMayBeRetried(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		folder := s.TempDir()
		whole, err := os.ReadFile(s.real)
		require.NoError(s, err)
		require.NoError(s, os.WriteFile(folder+"/cut.so", whole[:1<<20], 0o600))
		for path, cause := range map[string]string{
			s.compile(folder+"/old.so", "old_runtime.c"): "is ONNX Runtime 1.9.1, but 1.29 or newer is needed",
			s.compile(folder+"/other.so", ""):            "is not ONNX Runtime",
			folder + "/cut.so":                           "is not a whole shared library",
			folder + "/absent.so":                        "no such file",
			folder:                                       "holds no libonnxruntime.so",
		} {
			s.source.Path = path
			s.assertStartFails("cpu", "--ort-lib", path, cause)
			assert.ErrorContains(s, Fetch(s.Context(), s.source, "cpu"), cause)
		}

		release := placeFile(s.T, s.real, folder+"/lib/libonnxruntime.so.1.30.0")
		s.source.Path = folder
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				_, err := Start(s.Context(), s.source, "cpu")
				assert.NoError(s, err)
			})
		}
		group.Wait()
		assert.Equal(s, release, process.loaded)
		assert.Equal(s, 1, strings.Count(s.log.String(), "loaded ONNX Runtime"))

		s.source.Path = folder + "/old.so"
		s.assertStartFails("cpu", "a process loads one", release)
	})
}

func TestStartPrefersTheLibraryBesideTheBinary(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		placeFile(s.T, s.real, s.system+"/libonnxruntime.so.1")
		beside := placeFile(s.T, s.real, s.beside+"/libonnxruntime.so")
		s.requireStartsOnCPU("cpu")
		assert.Equal(s, beside, process.loaded)
	})
}

func TestStartFindsTheSystemLibrary(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		system := placeFile(s.T, s.real, s.system+"/libonnxruntime.so.1")
		s.Setenv("PATH", "")
		require.NoError(s, Fetch(s.Context(), s.source, "cpu"), "there is no pip, and no need of it")
		s.requireStartsOnCPU("cpu")
		assert.Equal(s, system, process.loaded)
	})
}

func TestStartPassesOverAnOldLibraryForTheCache(t *testing.T) {
	if os.Getenv("ORTSERVE_ORT_LIB") != "" && os.Getenv("ORTSERVE_TEST_SANDBOX") == "" {
		t.Skip("the user's cache is not filled when ORTSERVE_ORT_LIB is set")
	}
	inSandbox(t, func(s sandbox) {
		old := s.hideInstalled()
		s.Setenv("PATH", "")
		s.assertStartFails("cpu", "pip: not installed", "npm: not installed", "--ort-lib")
		assert.Contains(s, s.log.String(), old+" is ONNX Runtime 1.9.1, but 1.29 or newer is needed")

		userCache, err := os.UserCacheDir()
		require.NoError(s, err)
		s.source.CacheDir = filepath.Join(userCache, "ortserve")
		require.NoError(s, Fetch(s.Context(), s.source, "cpu"))
		assert.Empty(s, process.loaded)
		s.requireStartsOnCPU("cpu")
		assert.Equal(s, s.real, process.loaded)
	})
}
