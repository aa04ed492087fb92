package runtimes

import "context"

// The files that hold a model's own code.
const (
	StarlarkHandler = "handler.star"
	PythonHandler   = "handler.py"
)

// PythonBackend names the runtime of a PythonModel, which is a class for Triton's backend of that name.
const (
	PythonBackend = "python"
	PythonModel   = "model.py"
)

// HandlerSetting is the key of Spec.Extra that is "none" to serve a model
// without its handler, or "auto" to serve it with that.
const HandlerSetting = "handler"

// Handlers returns the runtime that loads spec together with its handler. plain
// finds the one that would load it with none, and may fail.
type Handlers func(ctx context.Context, spec Spec, plain func() (Runtime, error)) (Runtime, error)
