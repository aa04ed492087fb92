package models

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func (h *harness) pollTwice() {
	h.pollOnce()
	h.pollOnce()
}

func TestRunPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"a/1/model.onnx": "a", "b/model.onnx": "b", "c/model.onnx": "c"})
		h.options.PollInterval = time.Minute
		h.started().write(files{"a/2/model.onnx": "a2", "b/model.onnx": "b2", "d.onnx": "d"})
		h.remove("c")
		time.Sleep(150 * time.Second)
		assert.Equal(t, files{"a/2": "a2", "b": "b2", "d": "d"}, h.served())
		time.Sleep(time.Hour)
		assert.EqualValues(t, 6, h.loads.Load())
	})
}

func TestPollWaitsForACopyToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/model.onnx": "old"}).polled().started()
		for _, part := range []string{"n", "ne", "new"} {
			h.write(files{"m/model.onnx": part})
			h.pollOnce()
			assert.Equal(t, "old", h.answer("m"))
		}
		h.pollOnce()
		assert.Equal(t, "new", h.answer("m"))
	})
}

func TestPollTriesABrokenUpdateOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/1/model.onnx": "old"}).polled().started()
		h.write(files{"m/2/model.onnx": "corrupt"})
		h.pollTwice()
		h.pollTwice()
		assert.EqualValues(t, 2, h.loads.Load())
		assert.Equal(t, "old", h.answer("m"))

		h.remove("m/2")
		h.pollTwice()
		assert.Equal(t, []v2.IndexEntry{{Name: "m", Version: "1", State: v2.StateReady}}, h.index())
		assert.EqualValues(t, 2, h.loads.Load())
	})
}

func TestPollRetriesASwapWhenMemoryIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"a.onnx": "aaaa", "b.onnx": "bbbb"})
		h.memory = runtimes.NewBudget(10)
		h.polled().started().write(files{"a.onnx": "AAAA"})
		h.pollTwice()
		assert.Equal(t, "aaaa", h.answer("a"))
		require.NoError(t, h.unloadNow("b"))
		h.pollTwice()
		assert.Equal(t, files{"a": "AAAA"}, h.served(), "b was unloaded on request and must stay so")
	})
}

func TestPollKeepsAModelThroughItsReplacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/model.onnx": "old"}).polled().started()
		h.remove("m")
		h.pollOnce()
		require.NoError(t, os.Mkdir(h.path("m"), 0o755))
		h.write(files{"m/model.onnx": "new"})
		assert.Equal(t, "old", h.answer("m"))
		h.pollTwice()
		assert.Equal(t, "new", h.answer("m"))

		h.remove("m/model.onnx")
		h.pollTwice()
		h.pollTwice()
		assert.Equal(t, "new", h.answer("m"), "an emptied folder is not a removal")
		assert.Contains(t, h.index()[0].Reason, "no longer holds a model")

		h.remove("")
		h.pollTwice()
		assert.Equal(t, "new", h.answer("m"), "a lost mount is not a removal")
	})
}

func TestPollUpdatesOnlyLoadedModelsWhenStartupLoadsAreOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"a.onnx": "a", "b.onnx": "b"})
		h.options.SkipStartupLoad = true
		require.NoError(t, h.polled().started().load("a"))
		h.write(files{"a.onnx": "a2"})
		h.pollTwice()
		assert.Equal(t, files{"a": "a2"}, h.served())
	})
}

func TestAStrayFolderDoesNotRenameAModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"1/model.onnx": "a"}).polled().started()
		h.write(files{"2.tmp/model.onnx": "b"})
		h.pollTwice()
		assert.Equal(t, files{"top/1": "a"}, h.served())
	})
}
