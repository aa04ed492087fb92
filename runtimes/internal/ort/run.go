package ort

/*
#include "shim.h"

void *CreateRunOptions(void **options);
void *RunOptionsSetTerminate(void *options);
void ReleaseRunOptions(void *options);

static void release_values(void **values, int count) {
  for (int i = 0; i < count; i++) ReleaseOrtValue(values[i]);
}
*/
import "C"

import (
	"context"
	"fmt"
	"runtime"
	"unsafe"

	v2 "github.com/ortserve/ortserve/v2"
)

// Run runs the graph once and returns the named outputs in Go memory. Any
// number of goroutines may call it. Inputs are read in place, and their shapes
// must have been resolved. A sequence comes back stacked along a new first
// axis. An empty one has no datatype, nor has an optional that holds nothing.
//
// If the session has a budget, the copies are also charged to ctx's request.
// When ctx ends, the run stops after the operator in progress.
func (s *Session) Run(ctx context.Context, inputs []v2.Tensor, outputs []string) ([]v2.Tensor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	account := s.openAccount()
	defer account.close()
	var pinner runtime.Pinner
	defer pinner.Unpin()
	// Both lists hold the inputs and then the outputs.
	names := pinNames(&pinner, inputs, outputs)
	values := make([]unsafe.Pointer, len(names))
	defer func() { C.release_values(unsafe.SliceData(values), C.int(len(values))) }()

	for i, input := range inputs {
		if err := newValue(&pinner, input, &values[i]); err != nil {
			return nil, fmt.Errorf("input %q: %w", input.Name, err)
		}
	}
	if err := s.runValues(ctx, names, values, len(inputs), account); err != nil {
		return nil, s.options.Device.explain(account.explain(err), toRun)
	}
	results := make([]v2.Tensor, len(outputs))
	for i, name := range outputs {
		result, err := s.readValue(ctx, values[len(inputs)+i])
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
		result.Name = name
		results[i] = result
	}
	return results, nil
}

func (s *Session) runValues(ctx context.Context, names []*C.char, values []unsafe.Pointer, inputs int, account account) error {
	var options unsafe.Pointer
	if ctx.Done() != nil || s.heap != nil {
		if err := statusError(C.CreateRunOptions(&options)); err != nil {
			return err
		}
		defer C.ReleaseRunOptions(options)
		terminated := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			_ = statusError(C.RunOptionsSetTerminate(options)) // It only sets a flag.
			close(terminated)
		})
		defer func() {
			if !stop() {
				<-terminated
			}
		}()
	}
	defer s.takeTurn(ctx.Done())()
	var outcome C.shim_outcome
	err := s.onDevice(func() error {
		outcome = C.shim_run(s.handle(), unsafe.SliceData(values), unsafe.SliceData(names), C.int(inputs), C.int(len(values)-inputs), options,
			account.allocator, C.uintptr_t(account.handle))
		return statusError(outcome.status)
	})
	if outcome.starved != 0 {
		err = v2.Errorf(v2.Overloaded, "an operator's tensors do not fit")
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// pinNames makes C strings of the names, all in one pinned block.
func pinNames(pinner *runtime.Pinner, inputs []v2.Tensor, outputs []string) []*C.char {
	size := 0
	for _, input := range inputs {
		size += len(input.Name) + 1
	}
	for _, name := range outputs {
		size += len(name) + 1
	}
	block := make([]byte, size)
	pinner.Pin(unsafe.SliceData(block))
	names := make([]*C.char, 0, len(inputs)+len(outputs))
	add := func(name string) {
		names = append(names, (*C.char)(unsafe.Pointer(&block[0])))
		block = block[copy(block, name)+1:]
	}
	for _, input := range inputs {
		add(input.Name)
	}
	for _, name := range outputs {
		add(name)
	}
	return names
}
