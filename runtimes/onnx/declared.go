package onnx

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// declare applies the settings' tensors, content types, table columns and labels.
func declare(s *arrays.Signature, spec runtimes.Spec, logger *slog.Logger) error {
	if arrays.IsContentType(spec.ContentType) {
		s.ContentType = spec.ContentType
	} else if spec.ContentType != "" {
		setting.Report(logger, "parameters.content_type", unknownContentType(spec.ContentType))
	}
	if err := cmp.Or(declareInputs(s, spec, logger), declareOutputs(s, spec, logger)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Labels)) {
		if port := portNamed(s.Outputs, name); port != nil {
			port.Labels = spec.Labels[name]
		} else {
			setting.Report(logger, "label_filename", fmt.Sprintf("the graph has no output %q", name))
		}
	}
	return nil
}

func declareInputs(s *arrays.Signature, spec runtimes.Spec, logger *slog.Logger) error {
	isColumn := func(t v2.TensorMetadata) bool { return portNamed(s.Inputs, t.Name) == nil }
	switch {
	case len(spec.Inputs) > 1 && len(requiredInputs(s)) == 1 && slices.ContainsFunc(spec.Inputs, isColumn):
		for _, column := range spec.Inputs {
			s.Columns = append(s.Columns, arrays.Port{TensorMetadata: column})
		}
		return describePorts(s.Columns, spec.Inputs, "inputs", logger)
	case spec.ExactInputs:
		return narrowPorts(s.Inputs, spec.Inputs, "input")
	}
	return describePorts(s.Inputs, spec.Inputs, "inputs", logger)
}

func declareOutputs(s *arrays.Signature, spec runtimes.Spec, logger *slog.Logger) error {
	declared := slices.Clone(spec.Outputs)
	if !spec.ExactOutputs {
		for i := range declared {
			if name := declared[i].Name; name == s.FirstOutputAlias && portNamed(s.Outputs, name) == nil {
				declared[i].Name = s.Outputs[0].Name
			}
		}
		return describePorts(s.Outputs, declared, "outputs", logger)
	}
	err := narrowPorts(s.Outputs, declared, "output")
	s.Outputs = slices.DeleteFunc(s.Outputs, func(port arrays.Port) bool {
		return !slices.ContainsFunc(declared, func(t v2.TensorMetadata) bool { return t.Name == port.Name })
	})
	return err
}

// describePorts takes the content types from MLServer's tensors, of which it enforces nothing else.
func describePorts(ports []arrays.Port, declared []v2.TensorMetadata, key string, logger *slog.Logger) error {
	for _, tensor := range declared {
		port := portNamed(ports, tensor.Name)
		contentType, _ := tensor.Parameters["content_type"].(string)
		if port == nil {
			if meant := nearmiss.Of(tensor.Name, namesOf(ports)); meant != "" && contentType != "" {
				return fmt.Errorf("%s: the graph has no %q (did you mean %q?)", key, tensor.Name, meant)
			}
			setting.Report(logger, key, fmt.Sprintf("the graph has no %q among its %s", tensor.Name, key))
			continue
		}
		if tensor.Datatype != "" && tensor.Datatype != port.Datatype {
			setting.Report(logger, key, fmt.Sprintf("%q is %s in the graph, not %s", tensor.Name, port.Datatype, tensor.Datatype))
		}
		switch err := arrays.CheckContentType(contentType, port.Datatype); {
		case contentType == "":
		case !arrays.IsContentType(contentType):
			setting.Report(logger, key, unknownContentType(contentType))
		case err != nil:
			setting.Report(logger, key, fmt.Sprintf("%q: %v", tensor.Name, err))
		default:
			port.ContentType = contentType
		}
	}
	return nil
}

func unknownContentType(name string) string {
	return fmt.Sprintf("content type %q is not one of MLServer's", name)
}

// narrowPorts holds the ports to Triton's tensors, which must agree with the graph.
func narrowPorts(ports []arrays.Port, declared []v2.TensorMetadata, field string) error {
	for _, tensor := range declared {
		port := portNamed(ports, tensor.Name)
		switch {
		case port == nil:
			return fmt.Errorf("config.pbtxt lists the %s %q, but the graph has only %.300q", field, tensor.Name, namesOf(ports))
		case tensor.Datatype != port.Datatype:
			return fmt.Errorf("config.pbtxt gives the %s %q the data_type %s, but the graph has %s", field, port.Name, tensor.Datatype, port.Datatype)
		case !narrow(port, tensor.Shape):
			return fmt.Errorf("config.pbtxt gives the %s %q the shape %v (its dims, after -1 if max_batch_size is set), but the graph has %v",
				field, port.Name, tensor.Shape, port.Shape)
		}
	}
	return nil
}

// narrow fixes the dimensions that shape does. Triton has no empty dims, so
// shape may go on in ones where the graph has a scalar, or one for each row.
func narrow(port *arrays.Port, shape []int64) bool {
	switch {
	case len(shape) == 0 || slices.Equal(shape, []int64{-1}) && len(port.Shape) > 1:
		// There were no dims.
	case port.AnyRank:
		port.Shape, port.AnyRank = shape, false
	case len(shape) < len(port.Shape):
		return false
	default:
		narrowed := slices.Clone(shape)
		for axis, dim := range shape {
			own := int64(1)
			if axis < len(port.Shape) {
				own = port.Shape[axis]
			} else if len(port.Shape) > 1 || dim != 1 {
				return false
			}
			if dim != -1 && own != -1 && dim != own {
				return false
			}
			narrowed[axis] = max(dim, own)
		}
		port.Shape, port.AddedAxes = narrowed, len(shape)-len(port.Shape)
	}
	port.Declared = true
	return true
}

func namesOf(ports []arrays.Port) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	return names
}
