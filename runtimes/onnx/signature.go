package onnx

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// signature reads the graph's inputs and outputs, and adds what the settings
// say of them. It turns probability maps into matrices.
func (g *graph) signature(spec runtimes.Spec, settings settings, logger *slog.Logger) (*arrays.Signature, error) {
	s := &arrays.Signature{Strict: settings.strict, FirstOutputAlias: spec.FirstOutputAlias}
	var err error
	if s.Inputs, err = g.inputs(); err != nil {
		return nil, err
	}
	if s.Outputs = g.outputs(s.Inputs, logger); len(s.Outputs) == 0 {
		return nil, errors.New("none of its outputs is a tensor of a datatype that the protocol has")
	}
	if !settings.matchDimensions {
		for i := range s.Inputs {
			s.Inputs[i].DimNames = nil
		}
	}
	return s, declare(s, spec, logger)
}

func (g *graph) inputs() ([]arrays.Port, error) {
	initialized := map[string]bool{}
	for _, tensor := range g.Model.Graph.Initializer {
		initialized[tensor.GetName()] = true
	}
	for _, sparse := range g.Model.Graph.SparseInitializer {
		initialized[sparse.GetValues().GetName()] = true
	}
	var ports []arrays.Port
	for _, input := range g.Model.Graph.Input {
		// Before IR version 4, every weight had to be listed as an input.
		if initialized[input.GetName()] && g.Model.GetIrVersion() < 4 {
			continue
		}
		valueType, optional := unwrapOptional(input.GetType())
		port, isTensor := portOf(input.GetName(), valueType)
		port.Optional = optional || initialized[input.GetName()]
		if isTensor {
			ports = append(ports, port)
		} else if !port.Optional {
			return nil, fmt.Errorf("input %q is %s, which the protocol cannot carry; export the model with plain tensors as inputs",
				input.GetName(), describeType(valueType))
		}
	}
	return ports, nil
}

func (g *graph) outputs(inputs []arrays.Port, logger *slog.Logger) []arrays.Port {
	sequenceOf := g.splitSequences(inputs)
	var ports []arrays.Port
	for _, output := range g.Model.Graph.Output {
		if slices.ContainsFunc(ports, func(p arrays.Port) bool { return p.Name == output.GetName() }) {
			continue
		}
		var keys classes
		var isMap bool
		if output.GetType().GetTensorType() == nil {
			keys, isMap = g.unzipMap(output)
		}
		valueType, optional := unwrapOptional(output.GetType())
		sequence := valueType.GetSequenceType()
		if sequence != nil {
			valueType = sequence.GetElemType()
		}
		port, isTensor := portOf(output.GetName(), valueType)
		if !isTensor {
			logger.Warn("output left out: the protocol cannot carry it", "output", output.GetName(), "type", describeType(valueType))
			continue
		}
		port.Optional, port.Sequence = optional || sequence != nil, sequenceOf[port.Name]
		if sequence != nil && !port.AnyRank {
			port.Shape, port.DimNames = append([]int64{-1}, port.Shape...), nil
		}
		if isMap {
			port.Labels, port.Parameters = keys.labels, v2.Parameters{"classes": keys.String()}
		}
		ports = append(ports, port)
	}
	return ports
}

// String is a JSON list, since gRPC has no list parameter.
func (c classes) String() string {
	if c.numeric {
		return "[" + strings.Join(c.labels, ",") + "]"
	}
	list, _ := json.Marshal(c.labels) // Strings always marshal.
	return string(list)
}

func unwrapOptional(t *onnxpb.Type) (_ *onnxpb.Type, optional bool) {
	if wrapper := t.GetOptionalType(); wrapper != nil {
		return wrapper.GetElemType(), true
	}
	return t, false
}

// placeholderName matches what exporters write for a dimension they know nothing of.
var placeholderName = regexp.MustCompile(`^(\?|\*|-1|None|unk__\d+|.*_dim_\d+)$`)

func portOf(name string, t *onnxpb.Type) (_ arrays.Port, isTensor bool) {
	port := arrays.Port{TensorMetadata: v2.TensorMetadata{Name: name, Shape: []int64{}}}
	tensor := t.GetTensorType()
	if port.Datatype = onnxpb.DataType(tensor.GetElemType()).Protocol(); port.Datatype == "" {
		return port, false
	}
	if tensor.Shape == nil {
		port.Shape, port.AnyRank = []int64{-1}, true
		return port, true
	}
	uses := map[string]int{}
	for _, dim := range tensor.Shape.Dim {
		uses[dim.GetDimParam()]++
	}
	for _, dim := range tensor.Shape.Dim {
		size, dimName := int64(-1), dim.GetDimParam()
		if fixed, isFixed := dim.Value.(*onnxpb.Shape_Dimension_DimValue); isFixed {
			size = max(fixed.DimValue, -1)
		}
		// One name on two axes, as in [1, 3, "dynamic", "dynamic"], promises nothing.
		if uses[dimName] > 1 || placeholderName.MatchString(dimName) {
			dimName = ""
		}
		port.Shape, port.DimNames = append(port.Shape, size), append(port.DimNames, dimName)
	}
	return port, true
}

func describeType(t *onnxpb.Type) string {
	switch {
	case t.GetTensorType() != nil:
		return fmt.Sprintf("a tensor of ONNX element type %d", t.GetTensorType().GetElemType())
	case t.GetSequenceType() != nil:
		return "a sequence"
	case t.GetMapType() != nil:
		return "a map"
	default:
		return "not a dense tensor"
	}
}

func portNamed(ports []arrays.Port, name string) *arrays.Port {
	if at := slices.IndexFunc(ports, func(p arrays.Port) bool { return p.Name == name }); at >= 0 {
		return &ports[at]
	}
	return nil
}

func requiredInputs(s *arrays.Signature) []arrays.Port {
	return slices.DeleteFunc(slices.Clone(s.Inputs), func(p arrays.Port) bool { return p.Optional })
}

func describe(s *arrays.Signature, device ort.Device, policy batchPolicy, spec runtimes.Spec) runtimes.Info {
	metadata := func(ports []arrays.Port) []v2.TensorMetadata {
		tensors := make([]v2.TensorMetadata, len(ports))
		for i, port := range ports {
			tensors[i] = port.TensorMetadata
			if port.ContentType != "" {
				tensors[i].Parameters = v2.Parameters{"content_type": port.ContentType}
				maps.Copy(tensors[i].Parameters, port.Parameters)
			}
		}
		return tensors
	}
	inputs := metadata(s.Inputs)
	for i, input := range s.Inputs {
		// Triton's tools cannot send a row that has no shape, and a vector takes a column too.
		if policy.maxSize > 0 && isRequiredVector(input) {
			inputs[i].Shape = []int64{-1, 1}
		}
	}
	var anyRank []string
	for _, port := range slices.Concat(s.Inputs, s.Outputs) {
		if port.AnyRank {
			anyRank = append(anyRank, port.Name)
		}
	}
	return runtimes.Info{
		AnyRank:      anyRank,
		Platform:     "onnxruntime_onnx",
		Inputs:       inputs,
		Outputs:      metadata(s.Outputs),
		Device:       device.String(),
		MaxBatchSize: policy.reportedSize(s, spec),
	}
}
