package graph

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

const (
	// dataAlignment keeps each mapped tensor on a cache line.
	dataAlignment = 64
	// pieceElements is how much of a tensor is in memory at once.
	pieceElements = 1 << 18
)

// Constant stores a tensor in the target's float type. A nil one is omitted.
func (b *Builder) Constant(tensor weights.Tensor) Value {
	if tensor == nil {
		return Value{}
	}
	return b.floats(tensor, b.Float)
}

func (b *Builder) floats(tensor weights.Tensor, float onnxpb.DataType) Value {
	return b.external(float, tensor.Shape(), func(w *dataWriter) error {
		return w.write(tensor, pieceElements, func(out []byte, piece []float32) ([]byte, error) { return appendFloats(out, piece, float) })
	})
}

// external is a constant whose bytes write appends to the data file.
func (b *Builder) external(element onnxpb.DataType, shape []int, write func(*dataWriter) error) Value {
	if b.err != nil {
		return b.newValue("weight")
	}
	b.Fail(b.data.put(make([]byte, -b.data.written&(dataAlignment-1))))
	offset := b.data.written
	b.Fail(write(b.data))
	return b.initializer(element, shape, &onnxpb.Tensor{
		DataLocation: onnxpb.Tensor_EXTERNAL.Enum(),
		ExternalData: []*onnxpb.Entry{
			{Key: new("location"), Value: new(DataFile)},
			{Key: new("offset"), Value: new(strconv.FormatInt(offset, 10))},
			{Key: new("length"), Value: new(strconv.FormatInt(b.data.written-offset, 10))},
		},
	})
}

// inline is a constant small enough to stay in the graph's own file.
func (b *Builder) inline(element onnxpb.DataType, shape []int, raw []byte) Value {
	return b.initializer(element, shape, &onnxpb.Tensor{RawData: raw})
}

func (b *Builder) initializer(element onnxpb.DataType, shape []int, tensor *onnxpb.Tensor) Value {
	value := b.newValue("constant")
	tensor.Name, tensor.DataType = &value.name, new(int32(element))
	for _, dim := range shape {
		tensor.Dims = append(tensor.Dims, int64(dim))
	}
	b.graph.Initializer = append(b.graph.Initializer, tensor)
	return value
}

// alias is a second constant over the same bytes on disk.
func (b *Builder) alias(constant Value) Value {
	value := b.newValue("weight")
	for _, initializer := range b.graph.Initializer {
		if initializer.GetName() == constant.name {
			twin := proto.CloneOf(initializer)
			twin.Name = &value.name
			b.graph.Initializer = append(b.graph.Initializer, twin)
			break
		}
	}
	return value
}

// ints is a small constant vector, such as a shape.
func (b *Builder) ints(values ...int) Value {
	var raw []byte
	for _, v := range values {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(v))
	}
	return b.inline(onnxpb.DataType_INT64, []int{len(values)}, raw)
}

// int32 is a scalar constant.
func (b *Builder) int32(n int) Value {
	return b.inline(onnxpb.DataType_INT32, nil, binary.LittleEndian.AppendUint32(nil, uint32(n)))
}

// dataWriter appends tensors to the external data file.
type dataWriter struct {
	out      io.Writer
	canceled func() error
	written  int64
	piece    []float32
	encoded  []byte
}

// write reads a tensor in pieces of so many elements, and writes what encode appends for each.
func (w *dataWriter) write(tensor weights.Tensor, size int, encode func(out []byte, piece []float32) ([]byte, error)) (err error) {
	w.piece = slices.Grow(w.piece[:0], size)
	for done, total := 0, weights.Len(tensor); done < total; done += size {
		piece := w.piece[:min(size, total-done)]
		if err := errors.Join(w.canceled(), tensor.Read(done, piece)); err != nil {
			return err
		}
		if w.encoded, err = encode(w.encoded[:0], piece); err != nil {
			return err
		}
		if err := w.put(w.encoded); err != nil {
			return err
		}
	}
	return nil
}

func (w *dataWriter) put(data []byte) error {
	n, err := w.out.Write(data)
	w.written += int64(n)
	return err
}
