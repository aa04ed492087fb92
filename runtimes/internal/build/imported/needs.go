package imported

import (
	"context"

	"github.com/ortserve/ortserve/runtimes"
)

// Needs is as much as files tell of the memory that their graphs will take.
func Needs(ctx context.Context, files runtimes.Files, names ...string) (needs runtimes.Needs, _ error) {
	for _, name := range names {
		size, err := Size(ctx, files, name)
		if err != nil {
			return needs, err
		}
		file, err := Read(ctx, files, name)
		if err != nil {
			return needs, err
		}
		needs.CPU.WeightBytes += size + file.ExternalBytes()
		// While it loads, a graph is in memory as a file too.
		needs.CPU.WorkingBytes = max(needs.CPU.WorkingBytes, size)
	}
	needs.CUDA.WeightBytes = needs.CPU.WeightBytes
	needs.Note("Its runs and any cache are not counted, because only running an ONNX file shows what they take.")
	return needs, nil
}
