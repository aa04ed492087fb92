package e2e

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const (
	unfinishedBlobs  = "hub/*/blobs/*.incomplete"
	unfinishedGraphs = "own/graphs/*.partial"
)

func killNow(t *testing.T, process *servertest.Server) {
	require.NoError(t, process.Process.Kill())
	require.Error(t, process.Wait())
}

// halfDownload starts a pull, and returns once it has half of the weights.
func (c *emptyCaches) halfDownload() (pull *servertest.Server, half int64) {
	weights, err := os.Stat(tinyModels + "llama/model.safetensors")
	require.NoError(c.t, err)
	c.hub.stall.Store(true)
	pull, half = c.pull("tiny/llama"), weights.Size()/2
	pull.WaitFor(c.t, "half of the weights", func() bool {
		for _, blob := range c.files(unfinishedBlobs) {
			if info, err := os.Stat(blob); err == nil && info.Size() == half {
				return true
			}
		}
		return false
	})
	c.hub.stall.Store(false)
	return pull, half
}

// killWhileWriting kills a pull once it has written something that matches the
// pattern. A pull that was quicker than the kill is undone and run again.
func (c *emptyCaches) killWhileWriting(pattern, undo string, args ...string) {
	for range 200 {
		var exited atomic.Bool
		pull := c.pull(args...)
		go func() {
			_ = pull.Wait()
			exited.Store(true)
		}()
		for !exited.Load() && len(c.files(pattern)) == 0 { //nolint:revive // A pause would miss it.
		}
		_ = pull.Process.Kill()
		if err := pull.Wait(); len(c.files(pattern)) > 0 {
			require.EqualError(c.t, err, "signal: killed")
			return
		}
		require.NoError(c.t, os.RemoveAll(c.path(undo)))
	}
	require.FailNow(c.t, "no pull was caught writing", pattern)
}

func TestAKilledDownloadIsNotServedAndIsResumed(t *testing.T) {
	c := newEmptyCaches(t)
	pull, half := c.halfDownload()
	killNow(t, pull)

	c.hub.down.Store(true)
	assert.Contains(t, c.refusal("tiny/llama"), "model.safetensors is not in the cache")
	c.hub.down.Store(false)
	c.assertServesLlama("tiny/llama")
	assert.Equal(t, []string{"", fmt.Sprintf("bytes=%d-", half)}, c.hub.downloads())
}

func TestAFullDiskDuringADownload(t *testing.T) {
	c := newEmptyCaches(t)
	message := c.pullOnFullDisk("tiny/llama")
	assert.Contains(t, message, "model.safetensors: cannot write to the Hugging Face cache")
	assert.NotContains(t, message, "--cache-dir")
	c.assertNoLeftovers()
	c.assertServesLlama("tiny/llama")
}

func TestAStartUpDownloadIsRetried(t *testing.T) {
	c := newEmptyCaches(t)
	// With the model's small files cached, a failing Hub is asked only once a load.
	pull, _ := c.halfDownload()
	killNow(t, pull)
	c.hub.down.Store(true)
	c.env = append(c.env, "HF_MODEL_ID=tiny/llama")
	server := c.launch()
	server.WaitForLog(t, "model failed to load")

	c.hub.down.Store(false)
	server.WaitFor(t, "readiness", func() bool {
		ready, _ := server.REST.ServerReady(t.Context())
		return ready
	})
	assertAnswersAsLlama(t, server)
}

func TestAKilledConversion(t *testing.T) {
	c := newEmptyCaches(t)
	c.killWhileWriting(unfinishedGraphs, "own", tinyModels+"llama")
	c.assertServesLlama(tinyModels + "llama")

	c.killWhileWriting(unfinishedGraphs, "own", tinyModels+"gpt2")
	c.assertServesLlama(tinyModels + "llama")
}

func TestAFullDiskDuringAConversion(t *testing.T) {
	c := newEmptyCaches(t)
	assert.Contains(t, c.pullOnFullDisk(tinyModels+"llama"), "set --cache-dir")
	c.assertNoLeftovers()
	assert.Empty(t, c.files("own"))
	c.assertServesLlama(tinyModels + "llama")
}

func TestAKilledOutputIsNotServedAndIsWrittenAgain(t *testing.T) {
	c := newEmptyCaches(t)
	args := []string{"tiny/llama", "--output", c.path("out")}
	c.killWhileWriting("out/.ortserve-partial", "out", args...)
	assert.Contains(t, c.refusal(c.path("out")), "run it again")

	require.NoError(t, c.pull(args...).Wait())
	c.assertServesLlama(c.path("out"))
}

func TestAFullDiskDuringTheOutput(t *testing.T) {
	c := newEmptyCaches(t)
	require.NoError(t, c.pull("tiny/llama").Wait())
	assert.Contains(t, c.pullOnFullDisk("tiny/llama", "--output", c.path("out")), c.path("out"))
	left, err := os.ReadDir(c.path("out"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAnOutputThatWasCopiedInPartDoesNotSpoilTheCache(t *testing.T) {
	c := newEmptyCaches(t)
	require.NoError(t, c.pull("tiny/llama", "--output", c.path("out")).Wait())
	whole := c.pull(c.path("out"), "--cache-dir", t.TempDir())
	require.NoError(t, whole.Wait())
	require.NotContains(t, whole.Log(), "converted the weights")

	for _, file := range c.files("out/ortserve-*/*.cached") {
		require.NoError(t, os.Truncate(file, 100))
	}
	c.assertServesLlama(c.path("out"))
}

// fakePip delivers a wheel of the real library, once the file "hold" is gone
// from its folder. It notes each download in "calls".
const fakePip = `#!/bin/sh
[ "$1" = --version ] && exit
here=$(dirname "$0")
echo half >"$TMPDIR/pip-unpack"
echo call >>"$here/calls"
while [ -e "$here/hold" ]; do kill -0 $PPID || exit 1; sleep 0.01; done
ln -s "$here/package.whl" .`

// withFakePip leaves the library to be fetched, by a pip in tools/.
func (c *emptyCaches) withFakePip() {
	library := fetchedLibrary(c.t)
	if !strings.HasSuffix(library, ".so.1") {
		c.t.Skip("this machine does not run the Linux library that ortserve fetches")
	}
	content, err := os.ReadFile(library)
	require.NoError(c.t, err)
	require.NoError(c.t, os.Mkdir(c.path("tools"), 0o700))
	file, err := os.Create(c.path("tools/package.whl"))
	require.NoError(c.t, err)
	defer file.Close()
	version, _, _ := strings.Cut(filepath.Base(filepath.Dir(library)), "-")
	wheel := zip.NewWriter(file)
	member, err := wheel.CreateHeader(&zip.FileHeader{Name: "onnxruntime/capi/libonnxruntime.so." + version})
	require.NoError(c.t, err)
	_, err = member.Write(content)
	require.NoError(c.t, err)
	require.NoError(c.t, wheel.Close())
	require.NoError(c.t, os.WriteFile(c.path("tools/pip3"), []byte(fakePip), 0o700))
	require.NoError(c.t, os.WriteFile(c.path("tools/npm"), []byte("#!/bin/sh\nexit 1"), 0o700))
	c.env = append(c.env, "ORTSERVE_ORT_LIB=", "PATH="+c.path("tools")+":"+os.Getenv("PATH"))

	trial := c.pull("--cache-dir", c.t.TempDir(), exampleModels+"iris")
	if trial.Wait() != nil && strings.Contains(trial.Log(), "not the pinned") {
		c.t.Skip("the library in the cache came from npm")
	}
	require.NoError(c.t, os.Remove(c.path("tools/calls")))
}

func TestAnInterruptedFetchOfTheLibrary(t *testing.T) {
	c := newEmptyCaches(t)
	c.withFakePip()
	message := c.pullOnFullDisk(exampleModels + "iris")
	assert.Contains(t, message, "give --cache-dir a writable folder with room")
	c.assertNoLeftovers()

	c.killWhileWriting("own/onnxruntime/*.partial/pip", "own", exampleModels+"iris")

	require.NoError(t, os.WriteFile(c.path("tools/hold"), nil, 0o600))
	require.NoError(t, os.Remove(c.path("tools/calls")))
	pull := c.pull(exampleModels + "iris")
	pull.WaitFor(t, "pip", func() bool { return len(c.files("tools/calls")) > 0 })
	killNow(t, pull)
	require.NoError(t, os.Remove(c.path("tools/hold")))

	c.assertServesLlama(tinyModels + "llama")
	assert.Len(t, c.files("own/onnxruntime"), 1)
}
