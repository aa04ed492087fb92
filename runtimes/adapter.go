package runtimes

import (
	"context"
	"slices"
	"strings"
)

// AdapterConfig is the file that describes a PEFT adapter.
const AdapterConfig = "adapter_config.json"

// IsAdapter reports whether files with these names are an adapter, with no whole model beside it.
func IsAdapter(files []string) bool {
	return slices.Contains(files, AdapterConfig) && !slices.ContainsFunc(files, func(name string) bool {
		return strings.HasPrefix(name, "model.safetensors") || strings.HasPrefix(name, "pytorch_model.bin") ||
			strings.HasSuffix(name, ".onnx") && !strings.Contains(name, "/")
	})
}

// Base is the model that an adapter changes.
type Base struct {
	Spec Spec
	// IsSource says that the operator named it too, so that it has its own line in any sum of memory.
	IsSource bool
	// Lease returns the model, and first loads it if it is not serving. An adapter that
	// shares its weights must keep them open by its own means after release.
	// It is nil when models are only prepared.
	Lease func(ctx context.Context) (model Model, release func(), err error)
}
