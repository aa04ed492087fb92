package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestProcessesDownloadAndConvertOnce(t *testing.T) {
	c := newEmptyCaches(t)
	pull, _ := c.halfDownload()
	// The first shares both caches. The second shares only the Hub's.
	both, hubOnly := c.launch("tiny/llama"), c.launch("tiny/llama", "--cache-dir", t.TempDir())
	both.WaitForLog(t, "loading model")
	hubOnly.WaitForLog(t, "waiting for another download")
	close(c.hub.resume)

	require.NoError(t, pull.Wait())
	for _, server := range []*servertest.Server{both, hubOnly} {
		server.WaitReady(t)
		assertAnswersAsLlama(t, server)
	}
	assert.Len(t, c.hub.downloads(), 1)
	assert.Contains(t, pull.Log(), "converted the weights")
	assert.NotContains(t, both.Log(), "converted the weights")
	c.assertNoLeftovers()
}

func TestAWaitingProcessTakesOverFromAKilledOne(t *testing.T) {
	c := newEmptyCaches(t)
	pull, _ := c.halfDownload()
	server := c.launch("tiny/llama")
	server.WaitForLog(t, "loading model")
	killNow(t, pull)

	server.WaitReady(t)
	assertAnswersAsLlama(t, server)
	c.assertNoLeftovers()
}

func TestEvictionSparesAGraphThatAnotherProcessServes(t *testing.T) {
	c := newEmptyCaches(t)
	server := c.launch(tinyModels + "llama")
	server.WaitReady(t)
	inUse := c.files("own/graphs")
	require.NotEmpty(t, inUse)

	for _, model := range []string{"gpt2", "qwen2"} {
		require.NoError(t, c.pull("--max-cache-bytes=1", tinyModels+model).Wait())
	}
	assert.Subset(t, c.files("own/graphs"), inUse)
	assert.Len(t, c.files("own/graphs/*/.ortserve-manifest.json"), 2, "gpt2 made way for qwen2")
	assertAnswersAsLlama(t, server)

	killNow(t, server)
	require.NoError(t, c.pull("--max-cache-bytes=1", tinyModels+"gpt2").Wait())
	assert.Len(t, c.files("own/graphs/*/.ortserve-manifest.json"), 1)
}

func TestProcessesFetchTheLibraryOnce(t *testing.T) {
	c := newEmptyCaches(t)
	c.withFakePip()
	require.NoError(t, os.WriteFile(c.path("tools/hold"), nil, 0o600))
	first := c.launch(tinyModels + "llama")
	first.WaitForLog(t, "fetching ONNX Runtime")
	second := c.launch(tinyModels + "llama")
	second.WaitForLog(t, "waiting for another process to fetch ONNX Runtime")
	require.NoError(t, os.Remove(c.path("tools/hold")))

	for _, server := range []*servertest.Server{first, second} {
		server.WaitReady(t)
		assertAnswersAsLlama(t, server)
	}
	calls, err := os.ReadFile(c.path("tools/calls"))
	require.NoError(t, err)
	assert.Equal(t, "call\n", string(calls))
	c.assertNoLeftovers()
}
