package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/cached"
)

// items are by kind, of which the caches must have at most one each.
func (c *emptyCaches) items() map[cached.Kind]cached.Item {
	c.t.Helper()
	items := map[cached.Kind]cached.Item{}
	for _, item := range printedJSON[[]cached.Item](c, "cache", "list") {
		require.NotContains(c.t, items, item.Kind)
		items[item.Kind] = item
	}
	return items
}

func TestPruneRemovesOnlyWhatIsOldAndCanBeMadeAgain(t *testing.T) {
	c := newEmptyCaches(t)
	c.run("pull", "tiny/llama", moduleRoot+"runtimes/onnx/testdata/external")
	foreign := []string{
		addModel(t, c.path("own/graphs/notes"), "", "file", "text"),
		addModel(t, c.path("own/onnxruntime/mine"), "", "file", "text"),
		addModel(t, c.path("hub/models--other--tool"), "", "blobs/file", "text"),
	}
	items := c.items()
	require.Len(t, items, 3)
	assert.Equal(t, "tiny/llama at 1111111, in fp32 for the CPU", items[cached.Graph].Purpose)
	assert.Contains(t, items[cached.Copy].Purpose, "the external data of model.onnx")
	assert.Greater(t, items[cached.Download].Bytes, int64(len(readFile(t, tinyModels+"llama/model.safetensors"))))
	assert.Regexp(t, `(?m)^tiny/llama +download +\S+KiB +(now|.+ ago) +`, c.run("cache", "list"))

	assert.Contains(t, c.run("cache", "prune"), "Freed 0B")
	assert.Contains(t, c.run("cache", "prune", "--dry-run", "--unused-days=0", "--downloads"), "and keep 0B")
	assert.Contains(t, c.failure("cache", "prune", items[cached.Copy].ID, "../own"), `nothing with the id "../own"`)
	require.Len(t, c.items(), 3)

	longAgo := time.Now().AddDate(0, 0, -31)
	for _, kind := range []cached.Kind{cached.Copy, cached.Graph} {
		require.NoError(t, os.Chtimes(filepath.Join(items[kind].Path, ".ortserve-manifest.json"), longAgo, longAgo))
	}
	assert.Contains(t, c.run("cache", "prune"), "read-only mount")
	require.Len(t, c.items(), 3, "what was pulled stays")
	c.run("cache", "prune", "--unused-days=0")
	assert.NoDirExists(t, items[cached.Copy].Path)
	assert.NoDirExists(t, items[cached.Graph].Path)
	assert.DirExists(t, items[cached.Download].Path)

	// A graph serves without its weights, and is then the only copy.
	c.run("pull", "tiny/llama")
	assert.Contains(t, c.run("cache", "prune", "tiny/llama"), "removed")
	assert.Contains(t, c.run("cache", "prune", "--unused-days=0"), "its weights are no longer on disk")
	c.run("cache", "prune", items[cached.Graph].ID)
	assert.Empty(t, c.items())

	for _, dir := range foreign {
		assert.DirExists(t, dir)
	}
	c.assertServesLlama("tiny/llama")
}

func TestPruneRemovesAServersOldGraphUnlessItWasPulledSince(t *testing.T) {
	c := newEmptyCaches(t)
	for _, isPulled := range []bool{false, true} {
		server := c.launch("tiny/llama")
		server.WaitReady(t)
		require.NoError(t, server.Stop())
		assert.Contains(t, c.run("cache", "prune"), "Freed 0B")
		if isPulled {
			c.run("pull", "tiny/llama")
		}
		longAgo := time.Now().AddDate(0, 0, -31)
		require.NoError(t, os.Chtimes(filepath.Join(c.items()[cached.Graph].Path, ".ortserve-manifest.json"), longAgo, longAgo))
		c.run("cache", "prune")
		_, stays := c.items()[cached.Graph]
		assert.Equal(t, isPulled, stays)
	}
}

func TestPruneLeavesWhatAProcessIsUsing(t *testing.T) {
	c := newEmptyCaches(t)
	pruneAll := func() {
		t.Helper()
		assert.Contains(t, c.run("cache", "prune", "--unused-days=0", "--downloads"), "Freed 0B")
		items := c.items()
		assert.True(t, items[cached.Graph].InUse)
		assert.True(t, items[cached.Download].InUse)
		assert.Contains(t, c.failure("cache", "prune", items[cached.Graph].ID), "it is in use")
	}
	pull, _ := c.halfDownload()
	pruneAll()
	close(c.hub.resume)
	require.NoError(t, pull.Wait())

	for _, source := range []string{"tiny/llama", c.path("hub/models--tiny--llama")} {
		server := c.launch("llama=" + source)
		server.WaitReady(t)
		pruneAll()
		assertAnswersAsLlama(t, server)
		require.NoError(t, server.Stop())
		c.run("cache", "prune", "--unused-days=0")
	}
	c.run("cache", "prune", "--unused-days=0", "--downloads")
	assert.Empty(t, c.items())
}
