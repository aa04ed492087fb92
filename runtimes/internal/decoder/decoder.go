// Package decoder runs a decoder graph for the engine, on ONNX Runtime.
package decoder

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Decoder is a session and its KV cache. A step moves only token ids and
// lengths to the device, and only the wanted logits back.
type Decoder struct {
	kvCache
	session *ort.Session
	binding *ort.Binding
	host    *ort.Allocator
	// indices holds a step's int32 inputs, end to end.
	indices, logits *ort.Buffer
	positions, last []int32
	wanted          []int32
	// closers undo Open, last first.
	closers []func() error
}

// Open loads a graph that package graph built for this shape and float type.
func Open(path string, shape graph.DecoderShape, float onnxpb.DataType, options ort.SessionOptions) (_ *Decoder, err error) {
	d := &Decoder{kvCache: newKVCache(shape, float)}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Close())
		}
	}()
	if d.host, err = ort.NewAllocator(ort.Device{}); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.host.Close)
	if d.allocator, err = ort.NewAllocator(options.Device); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.allocator.Close)
	if d.session, err = ort.Open(path, options); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.session.Close)
	if d.binding, err = d.session.NewBinding(); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.binding.Close)
	return d, nil
}

// Prefill implements [engine.Model].
func (d *Decoder) Prefill(slot, cached int, tokens []int32) ([]float32, error) {
	return d.run(slot, []int{cached}, tokens)
}

// Decode implements [engine.Model].
func (d *Decoder) Decode(cached []int, tokens []int32) ([]float32, error) {
	return d.run(0, cached, tokens)
}

// run appends an equal share of tokens to each slot from firstSlot on.
func (d *Decoder) run(firstSlot int, cached []int, tokens []int32) ([]float32, error) {
	rows := len(cached)
	share := len(tokens) / rows
	longest := slices.Max(cached) + share
	// The attention kernel trusts these bounds.
	if firstSlot+rows > d.size.Slots || longest > d.size.Tokens {
		return nil, fmt.Errorf("%d tokens in slot %d overrun a cache of %+v", longest, firstSlot+rows-1, d.size)
	}
	d.positions, d.last, d.wanted = d.positions[:0], d.last[:0], d.wanted[:0]
	for _, start := range cached {
		for i := range share {
			d.positions = append(d.positions, int32(start+i))
		}
		d.last, d.wanted = append(d.last, int32(start+share-1)), append(d.wanted, int32(len(d.positions)-1))
	}

	err := errors.Join(
		d.bindIndices([]indexInput{
			{graph.InputTokens, tokens, []int64{int64(rows), int64(share)}},
			{graph.InputPositions, d.positions, nil},
			{graph.InputLastPositions, d.last, nil},
			{graph.InputLongest, []int32{int32(longest)}, nil},
			{graph.InputWanted, d.wanted, nil},
		}),
		d.bindLogits(rows),
		d.bindSlots(d.binding, firstSlot, rows),
	)
	if err == nil {
		err = d.binding.Run()
	}
	if err != nil {
		return nil, fmt.Errorf("run the model: %w", err)
	}
	return ort.Elements[float32](d.logits)[:rows*d.shape.Vocabulary], nil
}

// indexInput is an int32 input. With no shape it is a vector.
type indexInput struct {
	name   string
	values []int32
	shape  []int64
}

func (d *Decoder) bindIndices(inputs []indexInput) error {
	total := 0
	for _, input := range inputs {
		total += len(input.values)
	}
	if err := d.grow(&d.indices, 4*total); err != nil {
		return err
	}
	offset := 0
	for _, input := range inputs {
		region := ort.Region{Buffer: d.indices, Offset: 4 * offset, Element: onnxpb.DataType_INT32, Shape: input.shape}
		if region.Shape == nil {
			region.Shape = []int64{int64(len(input.values))}
		}
		offset += copy(ort.Elements[int32](d.indices)[offset:], input.values)
		if err := d.binding.Input(input.name, region); err != nil {
			return err
		}
	}
	return nil
}

func (d *Decoder) bindLogits(rows int) error {
	if err := d.grow(&d.logits, 4*rows*d.shape.Vocabulary); err != nil {
		return err
	}
	return d.binding.Output(graph.OutputLogits, ort.Region{
		Buffer: d.logits, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(rows), int64(d.shape.Vocabulary)},
	})
}

// grow replaces a host buffer that is too small.
func (d *Decoder) grow(buffer **ort.Buffer, bytes int) (err error) {
	if (*buffer).Size() < bytes {
		(*buffer).Free()
		*buffer, err = d.host.Allocate(bytes + bytes/2)
	}
	return err
}

// Close frees the cache and the session.
func (d *Decoder) Close() error {
	d.free()
	d.indices.Free()
	d.logits.Free()
	var errs []error
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
