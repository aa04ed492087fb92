// Package graph writes an ONNX graph from a forward pass spelled out in Go.
// Weights stream to an external data file as the pass names them.
package graph

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// The files that Write makes.
const (
	ModelFile = "model.onnx"
	DataFile  = "model.data"
)

const (
	irVersion = 10
	opset     = 22
	// contribDomain has ONNX Runtime's own operators.
	contribDomain = "com.microsoft"
)

// Target is what a graph is built for.
type Target struct {
	// Float is the type of weights and activations.
	Float onnxpb.DataType
	// Bits, unless 0, is the width of the integers that dense layers are stored in.
	Bits int
	// Calibration may be nil, and then 4-bit weights are rounded as if all inputs were alike.
	Calibration *Calibration
	CUDA        bool
	// PlainAttention keeps a CUDA graph from the paged and the packed operator.
	PlainAttention bool
	// PlainExperts keeps it from the fused operators for mixtures.
	PlainExperts bool
	// Kernels picks our own CPU operators over ONNX Runtime's. Float must be float32.
	Kernels bool
	// Weights, unless 0, is the type that our operators' dense layers and tables are
	// rounded to. Otherwise each is stored in the narrowest that holds it exactly.
	// With bfloat16, a processor that has such products rounds their activations too.
	Weights onnxpb.DataType
}

// Value is a tensor in the graph. The zero Value is an omitted input.
type Value struct{ name string }

// Builder collects one graph. Its first error sticks and turns later calls
// into no-ops, so that a forward pass reads without error handling.
type Builder struct {
	Target
	graph *onnxpb.Graph
	data  *dataWriter
	err   error
	names int
	// tables and gains hold the weights behind each table and each norm's output.
	tables, gains map[Value]weights.Tensor
	// paneled gives the type of each matrix that is stored in float panels.
	paneled   map[Value]onnxpb.DataType
	quantized map[Value]Value
	moments   map[Value]quant.Moments
	// probed has the kinds that probeWriters cover.
	probed       map[any]bool
	probeWriters []probeWriter
	// addShortlist, unless nil, turns the finished graph into that of [ShortlistFile].
	addShortlist func()
	// adaptable is nil unless each row may have an adapter.
	adaptable *adaptable
}

// Write runs forward, and writes the graph that it builds into dir, with its [Probes].
func Write(ctx context.Context, dir string, target Target, forward func(*Builder)) error {
	b, err := write(ctx, dir, target, forward)
	if err != nil {
		return err
	}
	err = b.saveAdapted(dir, ModelFile)
	if b.addShortlist != nil {
		b.addShortlist()
		err = errors.Join(err, b.save(filepath.Join(dir, ShortlistFile)), b.saveAdapted(dir, ShortlistFile))
	}
	return errors.Join(err, b.writeSites(dir), b.writeProbes(ctx, dir))
}

func write(ctx context.Context, dir string, target Target, forward func(*Builder)) (*Builder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, DataFile))
	if err != nil {
		return nil, err
	}
	// Linux can cache and map writes of this size as huge pages, which are read a little faster.
	buffered := bufio.NewWriterSize(file, 2<<20)
	b := &Builder{
		Target:    target,
		tables:    map[Value]weights.Tensor{},
		gains:     map[Value]weights.Tensor{},
		paneled:   map[Value]onnxpb.DataType{},
		quantized: map[Value]Value{},
		moments:   map[Value]quant.Moments{},
		probed:    map[any]bool{},
		graph:     &onnxpb.Graph{Name: new("ortserve")},
		data:      &dataWriter{out: buffered, canceled: ctx.Err},
	}
	forward(b)
	b.Fail(buffered.Flush())
	if err := errors.Join(b.err, file.Close()); err != nil {
		return nil, err
	}
	b.fuseActivations()
	b.chainKernels()
	return b, b.save(filepath.Join(dir, ModelFile))
}

func (b *Builder) save(path string) error {
	model, err := proto.Marshal(&onnxpb.Model{
		IrVersion:    new(int64(irVersion)),
		ProducerName: new("ortserve"),
		OpsetImport: []*onnxpb.OperatorSet{
			{Version: new(int64(opset))},
			{Domain: new(contribDomain), Version: new(int64(1))},
			{Domain: new(kernelDomain), Version: new(int64(1))},
		},
		Graph: b.graph,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, model, 0o666)
}

// Fail records err, unless it is nil or an earlier one stands.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Failed reports whether an error stands.
func (b *Builder) Failed() bool { return b.err != nil }

// Dim is a size, or the name of one that varies.
type Dim any

// Input declares an input.
func (b *Builder) Input(name string, element onnxpb.DataType, dims ...Dim) Value {
	b.graph.Input = append(b.graph.Input, valueInfo(name, element, dims))
	return Value{name}
}

// Output exposes a value under a name.
func (b *Builder) Output(name string, value Value, element onnxpb.DataType, dims ...Dim) {
	// Renaming, unlike an Identity node, lets the producer write in place.
	for _, node := range b.graph.Node {
		for _, names := range [][]string{node.Input, node.Output} {
			for i := range names {
				if names[i] == value.name {
					names[i] = name
				}
			}
		}
	}
	b.graph.Output = append(b.graph.Output, valueInfo(name, element, dims))
}

func valueInfo(name string, element onnxpb.DataType, dims []Dim) *onnxpb.ValueInfo {
	shape := &onnxpb.Shape{}
	for _, dim := range dims {
		var d onnxpb.Shape_Dimension
		if size, fixed := dim.(int); fixed {
			d.Value = &onnxpb.Shape_Dimension_DimValue{DimValue: int64(size)}
		} else {
			d.Value = &onnxpb.Shape_Dimension_DimParam{DimParam: fmt.Sprint(dim)}
		}
		shape.Dim = append(shape.Dim, &d)
	}
	tensor := &onnxpb.Type_Tensor{ElemType: new(int32(element)), Shape: shape}
	return &onnxpb.ValueInfo{Name: &name, Type: &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: tensor}}}
}

func (b *Builder) newValue(hint string) Value {
	b.names++
	return Value{hint + "_" + strconv.Itoa(b.names)}
}

// node adds an operator. Its inputs and outputs may hold omitted values.
func (b *Builder) node(domain, op string, inputs, outputs []Value, attributes ...*onnxpb.Attribute) {
	names := func(values []Value) (names []string) {
		for _, value := range values {
			names = append(names, value.name)
		}
		for len(names) > 0 && names[len(names)-1] == "" {
			names = names[:len(names)-1]
		}
		return names
	}
	b.graph.Node = append(b.graph.Node, &onnxpb.Node{
		Name: new(outputs[0].name), Domain: &domain, OpType: &op,
		Input: names(inputs), Output: names(outputs), Attribute: attributes,
	})
}

// opOf adds an operator with one output.
func (b *Builder) opOf(domain, op string, inputs []Value, attributes ...*onnxpb.Attribute) Value {
	output := b.newValue(op)
	b.node(domain, op, inputs, []Value{output}, attributes...)
	return output
}

// op adds a standard one.
func (b *Builder) op(op string, inputs []Value, attributes ...*onnxpb.Attribute) Value {
	return b.opOf("", op, inputs, attributes...)
}

func intAttribute(name string, value int) *onnxpb.Attribute {
	return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INT.Enum(), I: new(int64(value))}
}

func flagAttribute(name string, isSet bool) *onnxpb.Attribute {
	if isSet {
		return intAttribute(name, 1)
	}
	return intAttribute(name, 0)
}

func textAttribute(name, value string) *onnxpb.Attribute {
	return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_STRING.Enum(), S: []byte(value)}
}

func floatAttribute(name string, value float64) *onnxpb.Attribute {
	return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_FLOAT.Enum(), F: new(float32(value))}
}
