package telemetry

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/runtimes"
)

func TestAnEnsembleHasItsStepsWaitsAndTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ensemble := &progress{began: time.Now()}
		ctx := ensemble.within(t.Context())
		var step *progress
		for range 2 {
			step = &progress{began: time.Now()}
			endWait := runtimes.BeginWait(step.within(ctx))
			time.Sleep(time.Second)
			endWait()
			time.Sleep(2 * time.Second)
			endWait()
		}
		assert.True(t, step.addToken(runtimes.Token{Count: 1, PromptTokens: 5}))
		time.Sleep(time.Second)
		assert.False(t, step.addToken(runtimes.Token{Count: 2, PromptTokens: 5}))

		assert.Equal(t, "[prompt_tokens=5 generated_tokens=2 queued=1s first_token=3s]", fmt.Sprint(step.logAttrs()))
		assert.Equal(t, "[prompt_tokens=5 generated_tokens=2 queued=2s first_token=6s]", fmt.Sprint(ensemble.logAttrs()))
	})
}
