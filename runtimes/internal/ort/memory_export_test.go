package ort

import (
	"errors"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// CopyByGraph copies within a CPU buffer, by binding two views of it to a graph.
func CopyByGraph(buffer *Buffer, to, from int, bytes int64) error {
	binding, err := buffer.allocator.source.(cpuMemory).session.NewBinding()
	if err != nil {
		return err
	}
	defer binding.Close()
	return errors.Join(
		binding.Input("from", Region{buffer, from, onnxpb.DataType_UINT8, []int64{bytes}}),
		binding.Output("to", Region{buffer, to, onnxpb.DataType_UINT8, []int64{bytes}}),
		binding.Run())
}
