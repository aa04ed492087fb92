package runtimes

import (
	"context"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// Sizer is a [Preparer] that can tell how much memory a prepared model will take.
type Sizer interface {
	// Size gives the need on the CPU and on a GPU, with the limits that Load would set
	// if memory were plentiful. Unless the sequences are limited, it counts one.
	Size(ctx context.Context, spec Spec) (Needs, error)
}

// SizeOf asks a runtime that is a [Sizer], and for any other says that nothing is counted.
func SizeOf(ctx context.Context, runtime Runtime, spec Spec) (needs Needs, _ error) {
	if sizer, ok := runtime.(Sizer); ok {
		return sizer.Size(ctx, spec)
	}
	needs.Note("What the " + runtime.Name() + " runtime itself takes is not counted.")
	return needs, nil
}

// Needs are one model's, on each kind of device.
type Needs struct{ CPU, CUDA Need }

// Need is a model's memory while so many Sequences each fill a Context of tokens.
type Need struct {
	DType     string `json:"dtype,omitempty"`
	Context   int    `json:"context,omitempty"`
	Sequences int    `json:"sequences,omitempty"`
	// WeightBytes and CacheBytes are what the budget is charged. Each further sequence adds SequenceBytes.
	WeightBytes   int64 `json:"weight_bytes"`
	CacheBytes    int64 `json:"cache_bytes"`
	SequenceBytes int64 `json:"sequence_bytes"`
	// WorkingBytes estimates the rest: a run's activations, and the tokenizer.
	WorkingBytes int64 `json:"working_bytes"`
	// FirstLoadBytes is charged for the weights until they are converted, and may be far more than they then take.
	FirstLoadBytes int64 `json:"-"`
	// Notes are sentences that say what the figures leave out.
	Notes []string `json:"notes,omitempty"`
}

// Bytes is all that the model takes.
func (n Need) Bytes() int64 { return n.WeightBytes + n.CacheBytes + n.WorkingBytes }

// Note adds a sentence to both needs.
func (n *Needs) Note(sentence string) {
	n.CPU.Notes, n.CUDA.Notes = append(n.CPU.Notes, sentence), append(n.CUDA.Notes, sentence)
}

const (
	// programBytes is a server with no model: its code, ONNX Runtime's, and the Go heap.
	programBytes = 64 << 20
	// cudaBytes is an allowance for CUDA's context and its libraries' workspaces.
	cudaBytes = 512 << 20
)

// Footprint is what a server with these models takes of a device, and how much
// the device must have for the default budget to hold that, even at a first load.
func Footprint(needs []Need, cuda bool) (peak, room int64) {
	peak, percent := int64(programBytes), int64(memory.HostPercent)
	if cuda {
		peak, percent = cudaBytes, memory.DevicePercent
	}
	room = peak
	for _, need := range needs {
		peak, room = peak+need.Bytes(), room+max(need.Bytes(), need.FirstLoadBytes)
	}
	return peak, room / percent * 100
}
