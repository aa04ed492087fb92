package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTouchedWeightsLeaveOneGraph(t *testing.T) {
	const graphs = "own/graphs/*/.ortserve-manifest.json"
	c, dir := newEmptyCaches(t), addModel(t, filepath.Join(t.TempDir(), "llama"), tinyModels+"llama")
	touch := func() {
		require.NoError(t, os.Chtimes(filepath.Join(dir, "model.safetensors"), time.Now(), time.Now()))
	}
	server := c.launch(dir)
	server.WaitReady(t)
	for range 3 {
		before := c.files(graphs)
		touch()
		postTo(t, server, "/v2/repository/models/llama/load", "{}")
		server.WaitFor(t, "the old graph to go", func() bool { return len(c.files(graphs)) == 1 })
		assert.NotEqual(t, before, c.files(graphs))
	}

	inUse := c.files(graphs)
	for range 3 {
		touch()
		require.NoError(t, c.pull(dir).Wait())
	}
	assert.Len(t, c.files(graphs), 2)
	assert.Subset(t, c.files(graphs), inUse)
	assertAnswersAsLlama(t, server)
	require.NoError(t, server.Stop())
	assert.Len(t, c.files(graphs), 1)
}

func TestAPrivateFolderGivesAPrivateGraphAndOutput(t *testing.T) {
	c, dir := newEmptyCaches(t), addModel(t, t.TempDir(), tinyModels+"llama")
	require.NoError(t, os.Chmod(dir, 0o700))
	require.NoError(t, os.Chmod(filepath.Join(dir, "model.safetensors"), 0o644))
	require.NoError(t, c.pull(dir, "--output", c.path("output")).Wait())

	assertPrivate := func(path string, _ fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&0o077, path)
		return nil
	}
	require.NoError(t, filepath.WalkDir(c.path("output"), assertPrivate))
	manifests, err := filepath.Glob(c.path("own/graphs/*/.ortserve-manifest.json"))
	require.Len(t, manifests, 1)
	require.NoError(t, assertPrivate(filepath.Dir(manifests[0]), nil, err))
}
