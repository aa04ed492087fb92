package models

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestAnUnloadedVersionStaysSoUntilItIsLoaded(t *testing.T) {
	for _, again := range []string{"m", "m@10"} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, twoVersions).polled().started()
			require.NoError(t, h.unloadNow("m@10"))
			assert.EqualValues(t, 1, h.open.Load())
			assert.Equal(t, "nine", h.answer("m"))
			_, err := h.ask("m/10")
			requireKind(t, v2.NotFound, err, `load "m@10"`)
			assert.Equal(t, []v2.IndexEntry{
				{Name: "m", Version: "9", State: v2.StateReady}, {Name: "m", Version: "10", State: v2.StateUnavailable, Reason: "not loaded"},
			}, h.index())

			h.write(files{"m/8/model.onnx": "eight", "m/9/model.onnx": "new nine", "m/10/model.onnx": "new ten"})
			h.pollTwice()
			require.NoError(t, h.load("m@9"))
			assert.Equal(t, files{"m/8": "eight", "m/9": "new nine"}, h.served())

			require.NoError(t, h.load(again))
			assert.Equal(t, "new ten", h.answer("m"))
			assert.EqualValues(t, 5, h.loads.Load())
		})
	}
}

func TestAVersionsCallsFinishBeforeItsUnloadReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/config.pbtxt": "version_policy { all {} }", "m/1/config.json": "one", "m/2/config.json": "two"}).started()
		finish := h.holdStream()
		unloaded := make(chan error, 1)
		go func() { unloaded <- h.unloadNow("m@2") }()
		synctest.Wait()
		assert.Empty(t, unloaded)
		assert.Equal(t, "one", h.answer("m"))
		require.NoError(t, h.unloadNow("m@1"), "it does not wait for another version's calls")

		assert.Equal(t, []string{"two", "two", "two"}, finish())
		require.NoError(t, <-unloaded)
		assert.Zero(t, h.open.Load())
	})
}

func TestUnloadingANewVersionGivesUpTheUpdate(t *testing.T) {
	for _, update := range []string{"corrupt", "slow"} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, files{"m/1/model.onnx": "old"}).polled().started()
			if update == "slow" {
				h.gate("m")
			}
			h.write(files{"m/2/model.onnx": update})
			h.pollTwice()
			require.NoError(t, h.unloadNow("m@2"))
			h.pollTwice()
			assert.Equal(t, files{"m/1": "old"}, h.served(), update)
			assert.False(t, h.LoadFailures()["m"].Failing, update)

			h.onLoad.Store(nil)
			h.write(files{"m/3/model.onnx": "mended"})
			h.pollTwice()
			assert.Equal(t, files{"m/3": "mended"}, h.served(), update)
		})
	}
}

func TestUnloadingABrokenVersionMakesTheServerReady(t *testing.T) {
	h := newHarness(t, twoVersions)
	h.write(files{"m/10/model.onnx": "corrupt"})
	require.False(t, h.started().ready())
	require.NoError(t, h.unloadNow("m@10"))
	assert.True(t, h.ready())
}

func TestOneVersionLoadsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, twoVersions).polled()
		h.options.SkipStartupLoad = true
		require.NoError(t, h.started().unloadNow("m@9"))
		h.pollTwice()
		assert.Empty(t, h.served())

		require.NoError(t, h.load("m@9"))
		h.pollTwice()
		assert.Equal(t, files{"m/9": "nine"}, h.served())
	})
}

func TestANameWithAnAtSignIsStillAName(t *testing.T) {
	h := newHarness(t, files{"m/1/model.onnx": "version", "m@1/model.onnx": "name", "plain/model.onnx": "plain"}).started()
	require.NoError(t, h.unloadNow("m@1"))
	assert.Equal(t, files{"m/1": "version", "plain": "plain"}, h.served())
	require.NoError(t, h.load("m@1"))
	assert.Equal(t, "name", h.answer("m@1"))

	for _, id := range []string{"m@2", "m@", "@1", "plain@1", "absent@1"} {
		requireKind(t, v2.NotFound, h.unloadNow(id))
		requireKind(t, v2.NotFound, h.load(id))
	}
	assert.Len(t, h.served(), 3)
}

func TestFailedLoadsAreCounted(t *testing.T) {
	h := newHarness(t, files{"good/model.onnx": "good", "bad/model.onnx": "corrupt"})
	h.options.Sources = append(h.options.Sources, "lost="+h.path("nowhere"))
	lost := LoadFailures{Total: 1, Failing: true}
	assert.Equal(t, map[string]LoadFailures{"good": {}, "bad": {Total: 1, Failing: true}, "lost": lost}, h.started().LoadFailures())

	require.Error(t, h.load("bad"))
	require.Error(t, h.load("invented"))
	h.write(files{"bad/model.onnx": "mended"})
	require.NoError(t, h.load("bad"))
	require.NoError(t, h.unloadNow("good"))
	assert.Equal(t, map[string]LoadFailures{"bad": {Total: 2}, "lost": lost}, h.LoadFailures())
}
