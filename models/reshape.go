package models

import (
	"slices"

	"github.com/ortserve/ortserve/models/internal/settings"
	v2 "github.com/ortserve/ortserve/v2"
)

// reshapeInputs applies Triton's reshape setting to a copy of the request.
func reshapeInputs(req *v2.InferRequest, reshapes map[string]settings.Reshape) (*v2.InferRequest, error) {
	if len(reshapes) == 0 {
		return req, nil
	}
	copied := *req
	copied.Inputs = slices.Clone(req.Inputs)
	for i, input := range req.Inputs {
		reshape, ok := reshapes[input.Name]
		if !ok {
			continue
		}
		shape, err := input.ResolveShape()
		if err != nil {
			return req, err
		}
		if copied.Inputs[i].Shape, ok = convertShape(shape, reshape.Wire, reshape.Graph); !ok {
			return req, v2.Errorf(v2.Invalid, "input %q has shape %v, but the model takes %v", input.Name, shape, reshape.Wire)
		}
	}
	return &copied, nil
}

// reshapeOutputs leaves alone an output that the classification extension has
// given another shape.
func reshapeOutputs(resp *v2.InferResponse, reshapes map[string]settings.Reshape) {
	for i, output := range resp.Outputs {
		if reshape, ok := reshapes[output.Name]; ok {
			if shape, ok := convertShape(output.Shape, reshape.Graph, reshape.Wire); ok {
				resp.Outputs[i].Shape = shape
			}
		}
	}
}

// convertShape carries the variable dimensions of a shape that fits from over
// to those of to, in order.
func convertShape(shape, from, to []int64) ([]int64, bool) {
	if len(shape) != len(from) {
		return nil, false
	}
	converted := slices.Clone(to)
	for axis, dim := range from {
		if dim < 0 {
			converted[slices.Index(converted, -1)] = shape[axis]
		} else if dim != shape[axis] {
			return nil, false
		}
	}
	return converted, true
}
