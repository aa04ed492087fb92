// Package kernels holds our own CPU operators: dense layers, attention and
// normalization, on float32 activations. ONNX Runtime schedules them and lends
// them its threads. Its own do not read ahead while they multiply, which halves
// the speed of a batch, and they pad or repack for attention.
package kernels

// #cgo CFLAGS: -O2
// #cgo LDFLAGS: -lm
// #include "operator.h"
import "C"

import (
	"sync"
	"unsafe"
)

// Domain is the ONNX domain of the operators.
const Domain = "ortserve"

// PanelWidth is how many outputs of a dense layer are stored side by side.
const PanelWidth = C.panel_width

// BlockSize is how many inputs share a scale, for weights of so many bits.
func BlockSize(bits int) int { return int(C.block_size(C.int(bits))) }

var choice struct {
	sync.Mutex
	made bool
}

// Available reports whether this processor can run the operators.
func Available() bool { return len(InstructionSets()) > 0 }

// Use picks one of [InstructionSets] in place of the first. Nothing may be running.
func Use(name string) {
	choice.Lock()
	defer choice.Unlock()
	C.loops, choice.made = loopsOf(name), true
}

// AddTo lets sessions with these OrtSessionOptions use the operators, which must
// be [Available]. It returns an OrtStatus.
func AddTo(api *unsafe.Pointer, options unsafe.Pointer) unsafe.Pointer {
	choice.Lock()
	defer choice.Unlock()
	if !choice.made {
		C.loops, choice.made = loopsOf(InstructionSets()[0]), true
	}
	return C.add_operators(api, options)
}
