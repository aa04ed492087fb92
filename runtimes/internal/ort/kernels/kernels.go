// Package kernels holds our own CPU operators: dense layers, attention and
// normalization, on float32 activations. ONNX Runtime schedules them and lends
// them its threads. Its own do not read ahead while they multiply, which halves
// the speed of a batch, and they pad or repack for attention.
package kernels

// #cgo CFLAGS: -O2
// #cgo LDFLAGS: -lm
// #include <stdlib.h>
// #include "operator.h"
import "C"

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// useFastest comes before any other choice.
var useFastest = sync.OnceFunc(func() { use(InstructionSets()[0]) })

func use(name string) {
	loops := loopsOf(name)
	loops.vnni = name == "avx512vnni" || name == "avxvnni"
	C.loops = loops
	useIntegers(name)
}

// Use picks one of [InstructionSets] in place of the first. Nothing may be running.
func Use(name string) {
	useFastest()
	use(name)
}

// Operators are one session's, and are closed after it.
type Operators struct {
	native *C.operators
	pinner runtime.Pinner
	// mutex guards crowding.
	mutex    sync.Mutex
	crowding crowding
	// adapting is held by a run that has adapters.
	adapting sync.Mutex
}

// AddTo gives the operators to the session that these OrtSessionOptions open.
// They need closing even if the OrtStatus is an error.
func AddTo(api *unsafe.Pointer, options unsafe.Pointer, threads int) (_ *Operators, status unsafe.Pointer) {
	useFastest()
	native := (*C.operators)(C.malloc(C.sizeof_operators))
	clear(unsafe.Slice((*byte)(unsafe.Pointer(native)), C.sizeof_operators))
	native.pool.threads = C.int32_t(threads)
	return &Operators{native: native}, C.add_operators(api, options, native)
}

// Observe names the sums that the Observe operator adds to. Such a session takes one run at a time.
func (o *Operators) Observe(sums []float32) {
	if len(sums) > 0 {
		o.pinner.Pin(&sums[0])
		o.native.observed = C.observations{sums: (*C.float)(&sums[0]), count: C.size_t(len(sums))}
	}
}

// Adapt decides, from the runs so far, whether the next uses the session's threads.
func (o *Operators) Adapt() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	take := func(ns *C.int64_t) time.Duration { return time.Duration(atomic.SwapInt64((*int64)(ns), 0)) }
	pool := &o.native.pool
	var avoided int32
	if o.crowding.avoidPool(time.Now(), loopTimes{take(&pool.took_ns), take(&pool.alone_ns)}) {
		avoided = 1
	}
	atomic.StoreInt32((*int32)(&pool.avoided), avoided)
}

// Close frees the operators.
func (o *Operators) Close() {
	C.free_operators(o.native)
	o.pinner.Unpin()
}
