package ort

// CopyByGraph lets the CPU test the copy that CUDA uses.
func (a *Allocator) CopyByGraph(to *Buffer, toOffset int, from *Buffer, fromOffset, bytes int) error {
	return a.copyByGraph(to, toOffset, from, fromOffset, bytes)
}
