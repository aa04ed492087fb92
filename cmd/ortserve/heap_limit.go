package main

import (
	"context"
	"math"
	"runtime/debug"
	"time"
)

// ballast is never touched, so it is never resident. It makes Go wait for that
// much garbage, where a small heap would be collected every few hundred requests.
var ballast = make([]byte, 16<<20)

// limitHeap has Go collect garbage before the process outgrows memory, unless
// GOMEMLIMIT is set. Left alone, the heap doubles between collections. Go does
// not see the models' memory, so its limit follows what they leave.
func limitHeap(ctx context.Context, memory int64, modelBytes func() int64) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	for ticks := time.Tick(time.Second); ; {
		// The floor keeps the collector from running without pause.
		debug.SetMemoryLimit(max(memory/100*95-modelBytes(), memory/100*15))
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
