package lifecycle

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRetriesSlowDown(t *testing.T) {
	var last *failure
	var pauses []float64
	for range 10 {
		next := &failure{err: syscall.ENOSPC}
		next.scheduleRetry(last)
		last, pauses = next, append(pauses, next.pause.Seconds())
	}
	assert.Equal(t, []float64{2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, pauses)
	assert.False(t, last.isDue())
}
