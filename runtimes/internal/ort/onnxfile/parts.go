package onnxfile

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Uses reports whether the model has any of these operators.
func (g *Graph) Uses(operators ...string) bool {
	return slices.ContainsFunc(gather[*onnxpb.Node](g.Model), func(node *onnxpb.Node) bool { return slices.Contains(operators, node.GetOpType()) })
}

// gather lists a model's parts of one type, wherever they are nested.
func gather[Part proto.Message](model *onnxpb.Model) (parts []Part) {
	_ = protorange.Options{Stable: true}.Range(model.ProtoReflect(), func(path protopath.Values) error {
		last := path.Index(-1)
		if message, isMessage := last.Value.Interface().(protoreflect.Message); isMessage {
			if part, isWanted := message.Interface().(Part); isWanted {
				parts = append(parts, part)
			}
		} else if last.Step.Kind() == protopath.ListIndexStep {
			return protorange.Break // Out of this list alone, which may hold millions of numbers.
		}
		return nil
	}, nil)
	return parts
}
