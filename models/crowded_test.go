package models

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestALongRequestIsWorthRetryingOnlyDuringASwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, files{"m/config.json": "old"}).started()
		refusal := func(crowded bool) v2.Kind {
			long := &codecs.ContextError{Limit: 256, Cause: codecs.Invalid("too long"), Crowded: crowded}
			_, err := h.Infer(t.Context(), &v2.InferRequest{ModelName: "m", Parameters: v2.Parameters{"error": long}})
			return v2.KindOf(err)
		}
		assert.Equal(t, v2.Invalid, refusal(true))

		finishOld := h.holdStream()
		entered, proceed := h.gate("m")
		h.write(files{"m/config.json": "newer"})
		loaded := inBackground(func() error { return h.load("m") })
		<-entered
		assert.Equal(t, v2.Overloaded, refusal(true), "the new copy loads")
		assert.Equal(t, v2.Invalid, refusal(false))

		close(proceed)
		require.NoError(t, <-loaded)
		assert.Equal(t, v2.Overloaded, refusal(true), "the old copy drains")

		finishOld()
		synctest.Wait()
		assert.Equal(t, v2.Invalid, refusal(true))
	})
}
