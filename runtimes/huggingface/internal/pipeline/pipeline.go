// Package pipeline has what the pipelines share: their contract with the
// runtime, a load in progress, and the part of a loaded model that is the same in all.
package pipeline

import (
	"context"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
)

// Pipeline is one way to serve a checkpoint: the graph that it needs, and the
// model around that graph.
type Pipeline interface {
	convert.Builder
	Load(ctx context.Context, l *Loader) (runtimes.Model, error)
	// Need sizes the model as Load would, and loads nothing. It leaves the weights to its caller.
	Need(l *Loader) (runtimes.Need, error)
}

// Prebuilt is a pipeline that runs an ONNX export among the model's files. It
// needs no checkpoint, and is never asked to convert one.
type Prebuilt interface {
	// Prepare does the work of [runtimes.Preparer].
	Prepare(ctx context.Context, host runtimes.Host, s *source.Model, outputDir string) error
	// Graphs names the export's files.
	Graphs() []string
}
