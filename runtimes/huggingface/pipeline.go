package huggingface

import (
	"context"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/weights"
)

// pipeline is one way to serve a checkpoint: the graph that it needs, and the
// model around that graph.
type pipeline interface {
	// variant tells apart the graphs that one checkpoint can give.
	variant() string
	Convert(ctx context.Context, checkpoint *weights.Checkpoint, target graph.Target, dir string) error
	load(ctx context.Context, l *loader) (runtimes.Model, error)
}

// choosePipeline infers the task from the model's files, unless it is given.
func choosePipeline(_ context.Context, s *source, task string) (pipeline, error) {
	if task == "auto" {
		task = ""
	}
	return newGeneration(s, task)
}
