package ort

// #cgo CFLAGS: -fexceptions
// #cgo linux LDFLAGS: -rdynamic
// #include "shim.h"
import "C"

import (
	"errors"
	"runtime/cgo"
	"sync"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
)

// heap is a session's allocator in place of ONNX Runtime's arena, which asks
// nobody before it grows and never shrinks.
type heap struct {
	*memory.Heap
	handle cgo.Handle
	native unsafe.Pointer
}

// heapOnOffer is held while the environment has a heap, which any session that
// opens meanwhile and asks for one would share.
var heapOnOffer sync.Mutex

// openWithHeap gives the session that open makes a heap of its own. Only the
// environment takes an allocator, so it has this one for just that long.
func (s *Session) openWithHeap(options *binding.SessionOptions, open func() error) error {
	err := errors.Join(options.AddSessionConfigEntry("session.use_env_allocators", "1"), options.SetCpuMemArena(false))
	if err != nil {
		return err
	}
	s.heap = &heap{Heap: memory.NewHeap(s.options.Budget, s.options.MaxBytes, cHeap{})}
	s.heap.handle = cgo.NewHandle(s.heap.Heap)
	var info unsafe.Pointer
	if err := statusError(C.shim_new_heap(ortAPI, C.uintptr_t(s.heap.handle), &s.heap.native, &info)); err != nil {
		return err
	}

	heapOnOffer.Lock()
	defer heapOnOffer.Unlock()
	if err := callWithHandle(binding.RegisterAllocator, s.heap.native); err != nil {
		return err
	}
	err = errors.Join(open(), callWithHandle(binding.UnregisterAllocator, info))
	s.heap.StartCharging()
	if s.options.Threads > 1 {
		C.shim_heap_has_pool(s.heap.native)
	}
	return err
}

// callWithHandle gives a handle the binding's own C type, which has no name here.
func callWithHandle[Pointer any](function func(Pointer) error, handle unsafe.Pointer) error {
	return function(*(*Pointer)(unsafe.Pointer(&handle)))
}

// closeHeap must follow the end of the native session.
func (s *Session) closeHeap() {
	if s.heap != nil {
		s.heap.Close()
		s.heap.handle.Delete()
		C.free(s.heap.native)
		s.heap = nil
	}
}

// account is one run's share of a heap. A session with no heap has the zero one.
type account struct {
	run       *memory.Run
	handle    cgo.Handle
	allocator unsafe.Pointer
}

func (s *Session) openAccount() account {
	if s.heap == nil {
		return account{}
	}
	run := s.heap.Begin()
	return account{run, cgo.NewHandle(run), s.heap.native}
}

// close must follow the release of the run's outputs.
func (a account) close() {
	if a.run != nil {
		a.handle.Delete()
		a.run.End()
	}
}

// explain replaces the error of a run that was refused memory.
func (a account) explain(err error) error {
	if err == nil || a.run == nil {
		return err
	}
	switch a.run.Shortage() {
	case memory.TooLarge:
		return v2.Errorf(v2.TooLarge, "this input needs more memory than the model can ever have; send a smaller one, or raise --max-memory or the model's max_memory")
	case memory.Crowded:
		return v2.Errorf(v2.Overloaded, "other runs hold what this one needs")
	default:
		return err
	}
}

//export ortserveHeapAllocate
func ortserveHeapAllocate(handle, account C.uintptr_t, bytes C.size_t) unsafe.Pointer {
	var run *memory.Run
	if account != 0 {
		run = cgo.Handle(account).Value().(*memory.Run)
	}
	return cgo.Handle(handle).Value().(*memory.Heap).Allocate(run, int64(bytes))
}

//export ortserveRunCharge
func ortserveRunCharge(account C.uintptr_t, bytes C.int64_t) C.int {
	if cgo.Handle(account).Value().(*memory.Run).Charge(int64(bytes)) {
		return 1
	}
	return 0
}

//export ortserveHeapFree
func ortserveHeapFree(handle C.uintptr_t, block unsafe.Pointer) {
	cgo.Handle(handle).Value().(*memory.Heap).Free(block)
}

// cHeap is the C library's.
type cHeap struct{}

func (cHeap) Allocate(bytes int64) unsafe.Pointer { return C.shim_allocate(C.size_t(bytes)) }
func (cHeap) Free(block unsafe.Pointer)           { C.free(block) }
func (cHeap) Trim()                               { ReturnFreedMemory() }
