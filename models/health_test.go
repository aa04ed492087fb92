package models

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func (h *harness) modelReady(name string) bool {
	ready, err := h.ModelReady(h.t.Context(), name, "")
	require.NoError(h.t, err)
	return ready
}

func TestLiveButNotReadyBeforeRun(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a"})
	h.Repository = New(h.options)
	live, err := h.ServerLive(t.Context())
	require.NoError(t, err)
	assert.True(t, live)
	assert.False(t, h.ready())
	_, err = h.ask("m")
	requireKind(t, v2.NotReady, err)
}

func TestNotReadyWhileAStartupModelLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"fast.onnx": "a", "slow.onnx": "b"})
		_, proceed := h.gate("slow")
		h.run()
		synctest.Wait()
		assert.False(t, h.ready())
		assert.False(t, h.modelReady("slow"))
		assert.Equal(t, "a", h.answer("fast"))
		_, err := h.ask("slow")
		requireKind(t, v2.NotReady, err, "is loading")
		assert.Equal(t, []v2.IndexEntry{{Name: "fast", State: v2.StateReady}, {Name: "slow", State: v2.StateLoading}}, h.index())
		readyOnly, err := h.RepositoryIndex(t.Context(), true)
		require.NoError(t, err)
		assert.Len(t, readyOnly, 1)

		close(proceed)
		<-h.Started()
		assert.True(t, h.ready())
		assert.True(t, h.modelReady("slow"))
	})
}

// A load that is slow to give up holds open the moment between readiness and Started.
func TestAReadyServerIsNotStillLoading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, proceed := newHarness(t, files{"fast.onnx": "a", "slow.onnx": "b"}), make(chan struct{})
		defer close(proceed)
		h.hook(func(_ context.Context, spec runtimes.Spec) error {
			if spec.Name == "slow" {
				<-proceed
			}
			return nil
		})
		h.run()
		synctest.Wait()
		_, err := h.chooseTextModel(nil)
		assert.ErrorContains(t, err, "still loading")

		go func() { assert.NoError(t, h.unloadNow("slow")) }()
		synctest.Wait()
		assert.True(t, h.ready())
		_, err = h.chooseTextModel(nil)
		assert.ErrorContains(t, err, "this route needs a text model")
	})
}

func TestNotReadyUntilAFailedStartupModelIsDealtWith(t *testing.T) {
	for name, mend := range map[string]func(*harness) error{
		"load":   func(h *harness) error { h.write(files{"bad.onnx": "b"}); return h.load("bad") },
		"unload": func(h *harness) error { return h.unloadNow("bad") },
		"poll":   func(h *harness) error { h.remove("bad.onnx"); h.pollOnce(); h.pollOnce(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t, files{"good.onnx": "a", "bad.onnx": "corrupt"}).polled().started()
				assert.ErrorContains(t, h.StartupError(), `model "bad" failed to load`)
				assert.Equal(t, "a", h.answer("good"))
				_, err := h.ask("bad")
				requireKind(t, v2.NotReady, err, "not a protobuf")
				require.Error(t, h.load("bad"))
				assert.False(t, h.ready())
				require.NoError(t, mend(h))
				assert.True(t, h.ready())
			})
		})
	}
}

func TestNotReadyUntilAFailedSourceServes(t *testing.T) {
	h := newHarness(t, files{"a.onnx": "a"}).sources("a.onnx", "b.onnx").started()
	assert.False(t, h.ready())
	h.write(files{"b.onnx": "b"})
	require.NoError(t, h.load("b"))
	assert.True(t, h.ready())
}

func TestALaterLoadTouchesOnlyItsModel(t *testing.T) {
	h := newHarness(t, files{"a/model.onnx": "a"}).started()
	h.write(files{"b/model.onnx": "corrupt"})
	entered, proceed := h.gate("b")
	loaded := inBackground(func() error { return h.load("b") })
	<-entered
	assert.True(t, h.ready())
	assert.True(t, h.modelReady("a"))
	assert.False(t, h.modelReady("b"))
	close(proceed)
	require.Error(t, <-loaded)
	assert.True(t, h.ready())

	require.NoError(t, h.unloadNow("a"))
	assert.True(t, h.ready())
	assert.False(t, h.modelReady("a"), "Triton's clients expect false, not an error")
	_, err := h.ModelReady(t.Context(), "c", "")
	requireKind(t, v2.NotFound, err)
}

func TestALateFolderIsWaitedFor(t *testing.T) {
	for name, announce := range map[string]func(*harness){
		"MLSERVER_MODELS_DIR": func(h *harness) { h.env["MLSERVER_MODELS_DIR"] = h.path("late") },
		"MODEL_INIT_MODE":     func(h *harness) { h.env["MODEL_INIT_MODE"] = "async" },
		"a dangling link":     func(h *harness) { h.write(files{"late": "-> target"}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t, nil).sources("late")
				announce(h)
				h.run()
				isWaiting := func() {
					time.Sleep(time.Second)
					assert.False(t, h.ready())
					_, err := h.ask("late")
					requireKind(t, v2.NotReady, err)
				}
				isWaiting()
				assert.Contains(t, h.logged(), "waiting for a model to appear")
				require.NoError(t, os.Mkdir(h.path("target"), 0o755))
				h.write(files{"late": "-> target"})
				isWaiting()
				h.write(files{"target/vocab.txt": ""})
				isWaiting()
				for copied := "a"; len(copied) <= 20; copied += "a" {
					h.write(files{"target/model.onnx": copied})
					time.Sleep(80 * time.Millisecond)
				}
				<-h.Started()
				require.NoError(t, h.StartupError())
				assert.Len(t, h.answer("late"), 20)
				assert.EqualValues(t, 1, h.loads.Load())
				assert.True(t, h.ready())
			})
		})
	}
}

func TestClosingEndsTheWaitForAFolder(t *testing.T) {
	h := newHarness(t, nil).sources("late")
	h.env["MODEL_INIT_MODE"] = "async"
	require.NoError(t, h.run().Close(t.Context()))
	<-h.Started()
	assert.ErrorContains(t, h.StartupError(), "had no model when the server stopped")
}

func TestACopyThatPausesAtStartupLoadsOnceItEnds(t *testing.T) {
	for name, test := range map[string]struct{ before, after, want files }{
		"in a file":           {files{"m/model.onnx": "corrupt"}, files{"m/model.onnx": "a"}, files{"m": "a"}},
		"before the weights":  {files{"vocab.txt": ""}, files{"model.onnx": "a"}, files{"top": "a"}},
		"before other models": {files{"m/model.onnx": "corrupt"}, files{"m/model.onnx": "a", "n/model.onnx": "b"}, files{"m": "a", "n": "b"}},
		"before the name": {
			files{"m/model.onnx": "corrupt"}, files{"m/model.onnx": "a", "m/model-settings.json": `{"name": "named"}`}, files{"named": "a"},
		},
		"beside a model that serves": {
			files{"m/model.onnx": "corrupt", "n/model.onnx": "old"}, files{"m/model.onnx": "a", "n/model.onnx": "new"}, files{"m": "a", "n": "old"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHarness(t, test.before).started()
				loads := h.loads.Load()
				time.Sleep(10 * time.Second)
				assert.False(t, h.ready())
				assert.Equal(t, loads, h.loads.Load(), "files that have not changed are not tried again")

				h.write(test.after)
				for range 100 {
					if time.Sleep(100 * time.Millisecond); h.ready() {
						break
					}
				}
				assert.True(t, h.ready())
				assert.Equal(t, test.want, h.served())

				h.write(files{"later/model.onnx": "c"})
				time.Sleep(10 * time.Second)
				assert.Equal(t, test.want, h.served(), "there is no poll once start-up is complete")
			})
		})
	}
}

func TestASourceWithNoModelIsReportedAsAFailedModel(t *testing.T) {
	h := newHarness(t, files{"a.onnx": "a"}).sources("a.onnx", "b.onnx").started()
	assert.Equal(t, []v2.IndexEntry{
		{Name: "a", State: v2.StateReady},
		{Name: "b", State: v2.StateUnavailable, Reason: h.path("b.onnx") + " does not exist"},
	}, h.index())
	_, err := h.ask("b")
	requireKind(t, v2.NotReady, err, "b.onnx does not exist")
	assert.False(t, h.ready())

	require.NoError(t, h.unloadNow("b"))
	assert.True(t, h.ready())
	assert.Len(t, h.index(), 1)
}
