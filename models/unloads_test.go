package models

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

var newestTwo = files{"m/config.pbtxt": "version_policy { latest { num_versions: 2 } }", "m/1/model.onnx": "one", "m/2/model.onnx": "two"}

func TestAnUpdateThatIsGivenUpDisplacesNoVersion(t *testing.T) {
	for _, update := range []string{"corrupt", "slow"} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, newestTwo).polled().started()
			if update == "slow" {
				h.gate("m")
			}
			h.write(files{"m/3/model.onnx": update})
			h.pollTwice()
			require.NoError(t, h.unloadNow("m@3"))
			h.pollTwice()
			require.NoError(t, h.load("m@2"))
			assert.Equal(t, files{"m/1": "one", "m/2": "two"}, h.served(), update)

			h.onLoad.Store(nil)
			h.write(files{"m/4/model.onnx": "four"})
			h.pollTwice()
			assert.Equal(t, files{"m/2": "two", "m/4": "four"}, h.served(), update)
			h.write(files{"m/3/model.onnx": "three"})
			require.NoError(t, h.load("m@3"))
			assert.Equal(t, files{"m/3": "three", "m/4": "four"}, h.served(), update)
		})
	}
}

func TestOnlyAnUpdateThatIsGivenUpKeepsAnOldVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, newestTwo).polled().started()
		require.NoError(t, h.unloadNow("m@2"))
		h.write(files{"m/3/model.onnx": "three"})
		h.pollTwice()
		assert.Equal(t, files{"m/3": "three"}, h.served())

		h.write(files{"m/config.pbtxt": "version_policy { all {} }", "m/4/model.onnx": "corrupt"})
		h.pollTwice()
		require.NoError(t, h.unloadNow("m@4"))
		h.remove("m/1")
		h.pollTwice()
		assert.Equal(t, files{"m/3": "three"}, h.served())
	})
}

func TestALoadFailsIfItsVersionIsUnloadedMeanwhile(t *testing.T) {
	for _, id := range []string{"m@2", "m"} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, files{"m/2/model.onnx": "two"})
			h.options.SkipStartupLoad = true
			entered, _ := h.started().gate("m")
			loaded := make(chan error)
			go func() { loaded <- h.load(id) }()
			<-entered
			require.NoError(t, h.unloadNow("m@2"))
			requireKind(t, v2.NotReady, <-loaded, "was unloaded while it loaded")
		})
	}
}
