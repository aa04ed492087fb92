package onnx

import (
	"context"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/imported"
)

func (r *onnxRuntime) Size(ctx context.Context, spec runtimes.Spec) (runtimes.Needs, error) {
	settings, err := readSettings(spec.Extra)
	if err != nil {
		return runtimes.Needs{}, err
	}
	name, _, err := findGraph(ctx, spec, settings.file)
	if err != nil {
		return runtimes.Needs{}, err
	}
	needs, err := imported.Needs(ctx, spec.Files, name)
	needs.CPU.WorkingBytes += sessionBytes
	return needs, err
}
