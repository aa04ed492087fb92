package models

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func inBackground(run func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- run() }()
	return result
}

func TestSwapsUnderLoadFailNoCall(t *testing.T) {
	h := newHarness(t, files{"m/1/config.json": "0"}).started()
	var stop atomic.Bool
	var calls atomic.Uint64
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			newest := 0
			check := func(resp *v2.InferResponse) error {
				n, err := strconv.Atoi(answerIn(resp))
				assert.GreaterOrEqual(t, n, newest, "a call went back to an older copy")
				newest = n
				runtime.Gosched()
				return err
			}
			for req := (&v2.InferRequest{ModelName: "m"}); !stop.Load(); calls.Add(1) {
				if caller%2 == 0 {
					assert.NoError(t, h.InferStream(t.Context(), req, check))
				} else if resp, err := h.Infer(t.Context(), req); assert.NoError(t, err) {
					assert.NoError(t, check(resp))
				}
			}
		})
	}
	// Nine swaps in ten overwrite a version, and the tenth adds one.
	for swap := 1; swap <= 200; swap++ {
		h.write(files{fmt.Sprintf("m/%d/config.json", 1+swap/10): strconv.Itoa(swap)})
		assert.NoError(t, h.load("m"))
		assert.Equal(t, strconv.Itoa(swap), h.answer("m"))
		assert.True(t, h.ready())
	}
	stop.Store(true)
	callers.Wait()
	assert.Positive(t, calls.Load())
	assert.EqualValues(t, 201, h.loads.Load())
	require.NoError(t, h.unloadNow("m"))
	assert.Zero(t, h.open.Load())
}

func TestAFailedUpdateLeavesTheOldCopyServing(t *testing.T) {
	for cause, update := range map[string]files{
		"not a protobuf":    {"dir/model.onnx": "corrupt"},
		"is empty":          {"dir/model.onnx": ""},
		"Git LFS pointer":   {"dir/model.onnx": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"},
		"HTML page":         {"dir/model.onnx": "<!DOCTYPE html><html>404</html>"},
		"line 1":            {"dir/model-settings.json": `{"name": "m`},
		"the file is empty": {"dir/model-settings.json": ""},
	} {
		t.Run(cause, func(t *testing.T) {
			const settings = `{"name": "m", "parameters": {"version": "v1"}}`
			h := newHarness(t, files{"dir/model.onnx": "old", "dir/model-settings.json": settings}).started()
			h.write(update)
			err := h.load("m")
			requireKind(t, v2.Invalid, err, cause, "still serving")
			assert.Equal(t, "old", h.answer("m"))
			assert.True(t, h.ready())
			assert.Equal(t, []v2.IndexEntry{{Name: "m", Version: "v1", State: v2.StateReady, Reason: err.Error()}}, h.index())

			h.write(files{"dir/model.onnx": "new", "dir/model-settings.json": settings})
			require.NoError(t, h.load("m"))
			assert.Equal(t, "new", h.answer("m"))
			assert.Equal(t, []v2.IndexEntry{{Name: "m", Version: "v1", State: v2.StateReady}}, h.index())
		})
	}
}

func TestABrokenNewVersionDoesNotRetireTheOld(t *testing.T) {
	h := newHarness(t, files{"m/1/model.onnx": "one"}).started()
	h.write(files{"m/2/model.onnx": "corrupt"})
	err := h.load("m")
	require.Error(t, err)
	assert.Equal(t, "one", h.answer("m"))
	assert.Equal(t, []v2.IndexEntry{
		{Name: "m", Version: "1", State: v2.StateReady},
		{Name: "m", Version: "2", State: v2.StateUnavailable, Reason: err.Error()},
	}, h.index())

	h.write(files{"m/2/model.onnx": "two"})
	require.NoError(t, h.load("m"))
	assert.Equal(t, files{"m/2": "two"}, h.served())
	assert.EqualValues(t, 1, h.open.Load())
}

func TestWhatCountsAsAChange(t *testing.T) {
	h := newHarness(t, files{"a/model.onnx": "111", "b.onnx": "b", "c.onnx": "c"}).started()
	reloads := func(name string) bool {
		before := h.loads.Load()
		require.NoError(t, h.load(name))
		return h.loads.Load() > before
	}
	info, err := os.Stat(h.path("a/model.onnx"))
	require.NoError(t, err)
	h.write(files{"a/model.onnx": "222"})
	require.NoError(t, os.Chtimes(h.path("a/model.onnx"), info.ModTime(), info.ModTime()))
	assert.True(t, reloads("a"), "the same size and modification time")
	assert.Equal(t, "222", h.answer("a"))

	h.write(files{"a/sub/vocab.txt": ""})
	assert.True(t, reloads("a"), "a new file")
	h.remove("a/sub")
	assert.True(t, reloads("a"), "a removed file")
	h.write(files{"a/.model.onnx.partial": "", "a/__pycache__/h.pyc": "", "a/handler.log": ""})
	assert.False(t, reloads("a"), "clutter")
	h.write(files{"c.onnx": "changed", "d.onnx": "new"})
	assert.False(t, reloads("b"), "a neighbour")
}

func TestLinksAreFollowedAfreshOnEachLoad(t *testing.T) {
	h := newHarness(t, files{"r1/..a/m.onnx": "1", "r1/..data": "-> ..a", "r1/model.onnx": "-> ..data/m.onnx", "r2/model.onnx": "3", "m": "-> r1"})
	h.sources("m").started()
	h.write(files{"r1/..b/m.onnx": "2", "r1/..data": "-> ..b"})
	require.NoError(t, h.load("m"))
	assert.Equal(t, "2", h.answer("m"))
	h.write(files{"m": "-> r2"})
	require.NoError(t, h.load("m"))
	assert.Equal(t, "3", h.answer("m"))
}

func TestFilesThatChangeDuringALoadAreNotSwappedIn(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "old"}).started()
	h.write(files{"m/model.onnx": "half"})
	h.hook(func(context.Context, runtimes.Spec) error {
		assert.Equal(t, "old", h.answer("m"))
		h.write(files{"m/model.onnx": "half" + strconv.FormatInt(h.loads.Load(), 10)})
		return nil
	})
	requireKind(t, v2.NotReady, h.load("m"), "model.onnx changed while the model was loading")
	assert.Equal(t, "old", h.answer("m"))
	assert.EqualValues(t, 1, h.open.Load())

	// A copy that ends during the load is picked up by the same call.
	var once sync.Once
	h.hook(func(context.Context, runtimes.Spec) error {
		once.Do(func() { h.write(files{"m/model.onnx": "whole", "m/model-settings.json": `{"max_batch_size": 4}`}) })
		return nil
	})
	require.NoError(t, h.load("m"))
	assert.Equal(t, "whole", h.answer("m"))
	assert.Equal(t, 4, h.spec("m").MaxBatchSize)
}

func TestAStreamHoldsItsModelUntilTheLastPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/config.json": "old"}).started()
		finishOld := h.holdStream()
		h.write(files{"m/config.json": "newer"})
		require.NoError(t, h.load("m"))
		finishNew := h.holdStream()

		unloaded := inBackground(func() error { return h.unloadNow("m") })
		synctest.Wait()
		assert.Empty(t, unloaded)
		assert.EqualValues(t, 2, h.open.Load())
		assert.Equal(t, v2.StateUnloading, h.index()[0].State)
		_, err := h.ask("m")
		requireKind(t, v2.NotFound, err, "is not loaded")

		assert.Equal(t, []string{"old", "old", "old"}, finishOld())
		assert.Equal(t, []string{"newer", "newer", "newer"}, finishNew())
		require.NoError(t, <-unloaded)
		assert.Zero(t, h.open.Load())
	})
}

func TestASwapThatCannotFitTwiceIsRefused(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "123456"})
	h.memory = runtimes.NewBudget(10)
	h.started().write(files{"m/model.onnx": "abcdef"})
	requireKind(t, v2.Overloaded, h.load("m"), "does not fit in memory beside", "--max-memory")
	assert.Equal(t, "123456", h.answer("m"))

	require.NoError(t, h.unloadNow("m"))
	require.NoError(t, h.load("m"))
	assert.Equal(t, "abcdef", h.answer("m"))
}

func TestASwapWaitsForTheMemoryOfADrainingCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/config.json": "1111"})
		h.memory = runtimes.NewBudget(10)
		finish := h.started().holdStream()
		h.write(files{"m/config.json": "222"})
		require.NoError(t, h.load("m"))
		h.write(files{"m/config.json": "33333"})
		loaded := inBackground(func() error { return h.load("m") })
		synctest.Wait()
		assert.Empty(t, loaded)
		finish()
		require.NoError(t, <-loaded)
		assert.Equal(t, "33333", h.answer("m"))
	})
}

func TestCallersShareALoadAndMayGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/model.onnx": "a"})
		h.options.SkipStartupLoad = true
		entered, proceed := h.started().gate("m")
		ctx, giveUp := context.WithCancel(t.Context())
		first := inBackground(func() error { return h.LoadModel(ctx, "m", nil) })
		<-entered
		var others []<-chan error
		for range 5 {
			others = append(others, inBackground(func() error { return h.load("m") }))
		}
		giveUp()
		requireKind(t, v2.Canceled, <-first)
		synctest.Wait()
		close(proceed)
		for _, other := range others {
			require.NoError(t, <-other)
		}
		assert.EqualValues(t, 1, h.loads.Load())
	})
}

func TestUnloadCancelsALoad(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a"})
	h.options.SkipStartupLoad = true
	entered := make(chan struct{})
	// This runtime finishes its load even though it was cancelled.
	h.hook(func(ctx context.Context, _ runtimes.Spec) error {
		close(entered)
		<-ctx.Done()
		return nil
	})
	h.started()
	loaded := inBackground(func() error { return h.load("m") })
	<-entered
	require.NoError(t, h.unloadNow("m"))
	requireKind(t, v2.NotReady, <-loaded, "was unloaded while it loaded")
	assert.Zero(t, h.open.Load())
	assert.Equal(t, []v2.IndexEntry{{Name: "m", State: v2.StateUnavailable, Reason: "not loaded"}}, h.index())
}

func TestParallelLoadsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, nil)
		for i := range 100 {
			h.write(files{fmt.Sprintf("m%03d/model.onnx", i): "a"})
		}
		proceed := make(chan struct{})
		h.hook(func(context.Context, runtimes.Spec) error {
			<-proceed
			return nil
		})
		h.run()
		synctest.Wait()
		assert.EqualValues(t, parallelLoads, h.loads.Load())
		close(proceed)
		<-h.Started()
		assert.Len(t, h.Models(), 100)
		_, err := h.ask("nope")
		requireKind(t, v2.NotFound, err, "this server has m000, m001", "m009 and 90 more")
	})
}

func TestAPanicInALoadFailsOnlyThatModel(t *testing.T) {
	h := newHarness(t, files{"a.onnx": "a", "b.onnx": "b"})
	h.hook(func(_ context.Context, spec runtimes.Spec) error {
		if spec.Name == "a" {
			panic("boom")
		}
		return nil
	})
	assert.Equal(t, files{"b": "b"}, h.started().served())
	requireKind(t, v2.Internal, h.load("a"), "failed unexpectedly")
}

func TestTheLoadAPICanBeSwitchedOff(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a"})
	h.options.DisableLoadAPI = true
	requireKind(t, v2.Forbidden, h.started().load("m"), "--disable-load-api")
	requireKind(t, v2.Forbidden, h.unloadNow("m"), "--disable-load-api")
	assert.Equal(t, v2.StateReady, h.index()[0].State)
}

func TestShutdown(t *testing.T) {
	h := newHarness(t, files{"m/config.json": "a"}).started()
	h.Drain()
	assert.False(t, h.ready())
	assert.Equal(t, "a", h.answer("m"))

	h.write(files{"slow/model.onnx": "b"})
	entered, _ := h.gate("slow")
	loaded := inBackground(func() error { return h.load("slow") })
	<-entered
	finish := h.holdStream()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, h.Close(ctx), context.Canceled)
	requireKind(t, v2.NotReady, <-loaded, "shutting down")
	_, err := h.ask("m")
	requireKind(t, v2.NotReady, err, "shutting down")
	requireKind(t, v2.NotReady, h.load("m"), "shutting down")
	assert.EqualValues(t, 1, h.open.Load(), "the stream's model must stay open")
	assert.Len(t, finish(), 3)
}

func TestLoadsUnloadsAndPollsInAnyOrder(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a"})
	h.options.PollInterval = time.Microsecond
	h.started()
	var group sync.WaitGroup
	for _, act := range []func(){
		func() { _ = h.load("m") }, func() { _ = h.load("m") }, func() { _ = h.unloadNow("m") },
		func() { _, _ = h.ask("m") }, func() { h.index() },
		func() { _, _ = h.ModelStatistics(t.Context(), "m", "") }, func() { _, _ = h.ModelMetadata(t.Context(), "m", "") },
	} {
		group.Go(func() {
			for range 200 {
				act()
			}
		})
	}
	group.Wait()
	require.NoError(t, h.load("m"))
	assert.Equal(t, files{"m": "a"}, h.served())
	assert.EqualValues(t, 1, h.open.Load())
}

func TestVersionOneBesideAnUnversionedCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{
			"a/model-settings.json": `{"name": "m"}`, "a/model.onnx": "unversioned",
			"b/model-settings.json": `{"name": "m", "parameters": {"version": "1"}}`, "b/model.onnx": "one",
		}).polled().started()
		require.NoError(t, h.load("m"))
		h.pollOnce()
		h.pollOnce()
		assert.Equal(t, files{"m": "unversioned", "m/1": "one"}, h.served())
		assert.EqualValues(t, 2, h.open.Load())
	})
}
