package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// warmUpTimeout stops a graph that loops for ever on made-up values.
	warmUpTimeout  = time.Minute
	maxWarmUpBytes = 256 << 20
	// textBytes is about what a made-up string takes.
	textBytes = 16
	// roomySize suits convolutions and pooling, which refuse an image of one pixel.
	roomySize = 64
)

// warmUp pays a first run's costs before the first caller does. A graph may
// well refuse made-up values, so only shapes from the settings that do not fit
// the graph fail the load.
func (m *model) warmUp(ctx context.Context, declared []map[string][]int64, logger *slog.Logger) error {
	var failure error
	if declared == nil {
		for _, size := range []int64{1, roomySize} {
			call, err := m.makeUpCall(nil, size, plainElements)
			if failure = err; err == nil {
				failure = m.tryRun(ctx, call)
			}
			if failure == nil || v2.KindOf(failure) == v2.TimedOut {
				break
			}
		}
	}
	for _, shapes := range declared {
		call, err := m.makeUpCall(shapes, 1, plainElements)
		if err != nil {
			return v2.Errorf(v2.Invalid, "setting warmup_shapes: %w", err)
		}
		failure = errors.Join(failure, m.tryRun(ctx, call))
	}
	if failure != nil && ctx.Err() == nil {
		logger.Info("not warmed up: the graph does not run on made-up inputs (see the setting warmup_shapes)", "reason", ort.Message(failure))
	}
	return ctx.Err()
}

func (m *model) tryRun(ctx context.Context, call *arrays.Call) error {
	ctx, cancel := context.WithTimeout(ctx, warmUpTimeout)
	defer cancel()
	_, err := m.scheduler.run(ctx, call.Inputs, call.Outputs)
	return err
}

// makeUpCall gives an input that shapes lacks one row, and size on its other
// variable axes.
func (m *model) makeUpCall(shapes map[string][]int64, size int64, fill elementMaker) (*arrays.Call, error) {
	for name := range shapes {
		if portNamed(m.signature.Inputs, name) == nil {
			return nil, fmt.Errorf("the graph has no input %q", name)
		}
	}
	req := &v2.InferRequest{}
	for _, port := range m.signature.Inputs {
		shape, given := shapes[port.Name]
		if !given && port.Optional {
			continue
		}
		if !given {
			shape = filledShape(port.Shape, 1, size)
		}
		input, err := makeUpTensor(port, shape, fill)
		if err != nil {
			return nil, err
		}
		req.Inputs = append(req.Inputs, input)
	}
	plain := arrays.Signature{Inputs: slices.Clone(m.signature.Inputs), Outputs: m.signature.Outputs}
	for i := range plain.Inputs {
		plain.Inputs[i].ContentType = ""
	}
	return plain.Decode(req)
}

// filledShape has rows for a variable first dimension, and size for each other variable one.
func filledShape(shape []int64, rows, size int64) []int64 {
	shape = slices.Clone(shape)
	for axis, dim := range shape {
		if dim == -1 && axis == 0 {
			shape[axis] = rows
		} else if dim == -1 {
			shape[axis] = size
		}
	}
	return shape
}

// elementMaker makes up a tensor with count elements.
type elementMaker func(datatype v2.Datatype, shape []int64, count int) (v2.Tensor, error)

// plainElements fills floats with 0, and integers with 1, which also suits
// masks, lengths and divisors.
func plainElements(datatype v2.Datatype, shape []int64, count int) (v2.Tensor, error) {
	var element []byte
	switch datatype {
	case v2.Bytes:
		element = v2.NewBytesTensor("", nil, []string{"text"}).Data
	case v2.FP16, v2.BF16, v2.FP32, v2.FP64:
		element = make([]byte, datatype.Size())
	default:
		element = append([]byte{1}, make([]byte, datatype.Size()-1)...)
	}
	return v2.Tensor{Datatype: datatype, Shape: shape, Data: slices.Repeat(element, count)}, nil
}

func makeUpTensor(port arrays.Port, shape []int64, fill elementMaker) (v2.Tensor, error) {
	count := 1.0
	for _, dim := range shape {
		count *= float64(dim)
	}
	if !(count*float64(cmp.Or(port.Datatype.Size(), textBytes)) <= maxWarmUpBytes) {
		return v2.Tensor{}, fmt.Errorf("input %q of shape %v would take more than %s", port.Name, shape, humanize.IBytes(maxWarmUpBytes))
	}
	t, err := fill(port.Datatype, shape, int(count))
	t.Name = port.Name
	return t, err
}
