package runtimes

import "context"

// The files that hold a model's own code.
const (
	StarlarkHandler = "handler.star"
	PythonHandler   = "handler.py"
)

// Handlers returns the runtime that loads spec together with its handler. plain
// finds the one that would load it with none, and may fail.
type Handlers func(ctx context.Context, spec Spec, plain func() (Runtime, error)) (Runtime, error)
