package memory

// Run is what one run of a model holds of its [Heap], which tells the run that
// is too large from those beside it. The heap's mutex guards it.
type Run struct {
	heap *Heap
	// held counts its blocks in use and what it was charged for outside them.
	held, outside int64
	shortage      Shortage
}

// Shortage is why a run was last refused memory.
type Shortage int

const (
	// NoShortage is that of a run that got all that it asked for.
	NoShortage Shortage = iota
	// Crowded means that others held what the run needed.
	Crowded
	// TooLarge means that the run would not fit if it were alone.
	TooLarge
)

// Begin starts a run, which must be ended.
func (h *Heap) Begin() *Run { return &Run{heap: h} }

// Charge counts bytes that the run took from elsewhere, until it ends. It
// reports whether they fit, after a short wait.
func (r *Run) Charge(bytes int64) bool {
	return r.heap.obtain(r, bytes, func() bool {
		if !r.heap.makeRoom(bytes) {
			return false
		}
		r.held, r.outside = r.held+bytes, r.outside+bytes
		return true
	})
}

// Shortage says why the run was refused, if it was.
func (r *Run) Shortage() Shortage {
	r.heap.mu.Lock()
	defer r.heap.mu.Unlock()
	return r.shortage
}

// End gives back what the run was charged for, which it must have freed.
func (r *Run) End() {
	const worthTrimming = 16 << 20
	if r.outside == 0 {
		return
	}
	if r.outside >= worthTrimming {
		r.heap.system.Trim()
	}
	r.heap.mu.Lock()
	defer r.heap.mu.Unlock()
	r.heap.shrink(r.outside, false)
}
