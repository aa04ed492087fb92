package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func generate(ctx context.Context, e *Engine, request Request) (tokens []int32, err error) {
	job, err := e.Submit(ctx, []Request{request})
	if err != nil {
		return nil, err
	}
	defer job.Close()
	for {
		event, err := job.Next()
		if errors.Is(err, io.EOF) {
			return tokens, nil
		} else if err != nil {
			return tokens, err
		}
		tokens = append(tokens, event.Token)
	}
}

// withEngine runs a test on a fake clock, which also fails on a leaked goroutine.
func withEngine(t *testing.T, options Options, test func(*testing.T, *Engine)) {
	synctest.Test(t, func(t *testing.T) {
		e := New(newFake(options), options)
		defer e.Close()
		test(t, e)
	})
}

func TestAFailedRunHarmsNoOtherCaller(t *testing.T) {
	options := roomyOptions()
	options.MaxQueue = 100
	withEngine(t, options, func(t *testing.T, e *Engine) {
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				request := Request{Prompt: prompt(1+i, int32(i)), Sampling: upTo(50)}
				if i%4 == 0 {
					request.Prompt[i] = poison
					_, err := generate(t.Context(), e, request)
					assert.EqualError(t, err, "poisoned")
					return
				}
				tokens, err := generate(t.Context(), e, request)
				assert.NoError(t, err)
				assert.Equal(t, continuation(request), tokens)
			})
		}
		callers.Wait()
	})
}

func TestTheQueueIsBoundedAndWaitsForMemory(t *testing.T) {
	options := roomyOptions()
	options.Budget = busyBudget(64)
	withEngine(t, options, func(t *testing.T, e *Engine) {
		request := Request{Prompt: prompt(3, 0), Sampling: upTo(2)}
		ctx, leave := context.WithCancel(t.Context())
		for _, sequences := range []int{20, 20, 1, 1, 1, 1, 1, 1} {
			_, err := e.Submit(ctx, slices.Repeat([]Request{request}, sequences))
			require.NoError(t, err)
		}
		_, err := generate(t.Context(), e, request)
		require.ErrorContains(t, err, "queue of 8 (--max-queue)")
		assert.Equal(t, 46, e.Counts().Waiting)

		leave()
		synctest.Wait()
		time.AfterFunc(time.Minute, func() { options.Budget.Return(64) })
		tokens, err := generate(t.Context(), e, request)
		require.NoError(t, err)
		assert.Equal(t, continuation(request), tokens)
	})
}

func TestAnIdleEngineGivesItsCacheBack(t *testing.T) {
	withEngine(t, roomyOptions(), func(t *testing.T, e *Engine) {
		_, err := generate(t.Context(), e, Request{Prompt: prompt(3, 0), Sampling: upTo(2)})
		require.NoError(t, err)
		synctest.Wait()
		assert.Positive(t, e.Counts().Cache.Bytes)
		time.Sleep(memory.IdleRelease + time.Second)
		assert.Zero(t, e.Counts().Cache.Bytes)
	})
}

func TestAReaderThatFallsBehindIsCutOff(t *testing.T) {
	withEngine(t, roomyOptions(), func(t *testing.T, e *Engine) {
		job, err := e.Submit(t.Context(), slices.Repeat([]Request{{Prompt: prompt(1, 0), Sampling: upTo(100)}}, 700))
		require.NoError(t, err)
		defer job.Close()
		synctest.Wait()
		for err == nil {
			_, err = job.Next()
		}
		assert.ErrorIs(t, err, ErrSlowReader)
	})
}

func TestCloseEndsWhatIsLeft(t *testing.T) {
	options := roomyOptions()
	options.Budget = busyBudget(64)
	withEngine(t, options, func(t *testing.T, e *Engine) {
		time.AfterFunc(time.Second, e.Close)
		for range 2 {
			_, err := generate(t.Context(), e, Request{Prompt: prompt(3, 0), Sampling: upTo(2)})
			assert.ErrorIs(t, err, ErrClosed)
		}
	})
}

func TestARequestWhoseMemoryWentToWeightsBlocksNobody(t *testing.T) {
	options := roomyOptions()
	options.Budget = memory.New(1000)
	withEngine(t, options, func(t *testing.T, e *Engine) {
		require.NoError(t, options.Budget.Reserve(t.Context(), 900))
		for _, long := range []Request{{Prompt: prompt(200, 0), Sampling: upTo(2)}, {Prompt: prompt(3, 0), Sampling: upTo(200)}} {
			_, err := generate(t.Context(), e, long)
			require.ErrorContains(t, err, "of cache, but the models that are loaded leave 100 B")
		}
		short := Request{Prompt: prompt(3, 0), Sampling: upTo(2)}
		tokens, err := generate(t.Context(), e, short)
		require.NoError(t, err)
		assert.Equal(t, continuation(short), tokens)
	})
}

func TestAnIdleEnginesPromptsGiveWayToOtherModels(t *testing.T) {
	options := roomyOptions()
	options.Budget, options.PrefixTokens = memory.New(1000), 250
	withEngine(t, options, func(t *testing.T, idle *Engine) {
		keepPrompt := func() {
			_, err := generate(t.Context(), idle, Request{Prompt: prompt(200, 0), Sampling: upTo(1)})
			require.NoError(t, err)
			time.Sleep(time.Minute)
			require.EqualValues(t, 200, idle.Counts().Cache.PrefixBytes)
		}
		keepPrompt()
		other := New(newFake(options), options)
		_, err := generate(t.Context(), other, Request{Prompt: prompt(900, 0), Sampling: upTo(1)})
		other.Close()
		require.NoError(t, err)

		keepPrompt()
		require.NoError(t, options.Budget.Reserve(t.Context(), 900))
		assert.Error(t, options.Budget.Reserve(t.Context(), 101))
	})
}

func TestAFullQueueStillTakesMoreOfACallThatIsUnderWay(t *testing.T) {
	options := roomyOptions()
	options.Budget = busyBudget(64)
	withEngine(t, options, func(t *testing.T, e *Engine) {
		requests := []Request{{Prompt: prompt(3, 0), Sampling: upTo(2)}}
		for e.CheckQueue(t.Context(), 1) == nil {
			_, err := e.Submit(t.Context(), requests)
			require.NoError(t, err)
		}
		_, err := e.SubmitMore(t.Context(), requests)
		require.NoError(t, err)
	})
}
