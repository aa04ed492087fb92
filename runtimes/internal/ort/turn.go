package ort

import "time"

// cores is held by the run whose thread pool has the CPU. Two pools at once
// would each spin at every operator for a thread that the other has displaced.
var cores = make(chan struct{}, 1)

// turnPatience keeps one model's long run from stalling every other model.
const turnPatience = 500 * time.Millisecond

// takeTurn waits for the cores, if the session has a pool, and returns how to
// give them back. It stops waiting when canceled closes.
func (s *Session) takeTurn(canceled <-chan struct{}) (done func()) {
	if s.options.Threads > 1 && !s.options.Device.CUDA {
		select {
		case cores <- struct{}{}:
			return func() { <-cores }
		case <-canceled:
		case <-time.After(turnPatience):
		}
	}
	return func() {}
}
