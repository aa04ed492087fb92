// Package decoder runs a decoder graph for the engine, on ONNX Runtime.
package decoder

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Decoder is a session and its KV cache. A step moves only token ids and
// lengths to the device, and only the wanted logits back.
type Decoder struct {
	cache cache
	// sources is nil unless the model is an encoder-decoder.
	sources *sources
	binding *ort.Binding
	host    *ort.Allocator
	// indices holds a run's int32 inputs, end to end.
	indices, deviceIndices  *ort.Buffer
	logits                  *ort.Buffer
	positions, last, wanted []int32
	// closers undo Open, last first.
	closers []func() error
}

// Open loads the graphs that package graph built in dir for this shape and float type.
func Open(dir string, shape graph.DecoderShape, float onnxpb.DataType, options ort.SessionOptions) (_ *Decoder, err error) {
	d := &Decoder{cache: cache{shape: shape, float: float, names: graph.CacheNames, dense: options.Device.CUDA}}
	options.RefuseFallback = true
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Close())
		}
	}()
	if d.host, err = ort.NewHostAllocator(options.Device); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.host.Close)
	if d.cache.allocator, err = ort.NewAllocator(options.Device); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.cache.allocator.Close)
	if d.binding, err = d.openGraph(dir, options); err != nil {
		return nil, err
	}
	if shape.SourceContext > 0 {
		d.sources = &sources{cache: d.cache, namesTwins: options.Kernels}
		d.sources.names = sourceNames
		if d.sources.encoder, err = d.openGraph(filepath.Join(dir, graph.SourceDir), options); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *Decoder) openGraph(dir string, options ort.SessionOptions) (*ort.Binding, error) {
	session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
	if err != nil {
		return nil, err
	}
	d.closers = append(d.closers, session.Close)
	binding, err := session.NewBinding()
	if err != nil {
		return nil, err
	}
	d.closers = append(d.closers, binding.Close)
	return binding, nil
}

// Resize implements [engine.Model].
func (d *Decoder) Resize(size engine.CacheSize, live []int) (err error) {
	defer ort.ReturnFreedMemory()
	if size.Slots > 0 {
		err = d.cache.resize(size.Slots, size.Tokens, live)
		if err == nil && d.sources != nil {
			err = d.sources.resize(size.Slots, size.Source, len(live))
		}
	}
	if size.Slots == 0 || err != nil {
		d.freeCaches()
	}
	return err
}

func (d *Decoder) freeCaches() {
	if d.cache.free(); d.sources != nil {
		d.sources.free()
	}
}

// Copy implements [engine.Model].
func (d *Decoder) Copy(to, from, start, end int) error {
	if to == from {
		return nil
	}
	if start == 0 && d.sources != nil {
		if err := errors.Join(d.cache.clearSlot(to), d.sources.copySlot(to, from)); err != nil {
			return err
		}
	}
	if start == 0 {
		d.cache.trimSlot(to, end)
	}
	return d.cache.copySlot(to, from, start, end)
}

// Prefill implements [engine.Model].
func (d *Decoder) Prefill(slot, cached int, tokens []int32, every bool) ([]float32, error) {
	d.cache.trimSlot(slot, cached+len(tokens))
	return d.run(slot, []int{cached}, tokens, every)
}

// Decode implements [engine.Model].
func (d *Decoder) Decode(cached []int, tokens []int32) ([]float32, error) {
	return d.run(0, cached, tokens, true)
}

// run appends an equal share of tokens to each slot from firstSlot on.
func (d *Decoder) run(firstSlot int, cached []int, tokens []int32, every bool) ([]float32, error) {
	rows := len(cached)
	share := len(tokens) / rows
	longest := slices.Max(cached) + share
	// The attention kernel trusts these bounds.
	if firstSlot+rows > d.cache.slots || longest > d.cache.capacity {
		return nil, fmt.Errorf("%d tokens in slot %d overrun the cache", longest, firstSlot+rows-1)
	}
	d.positions, d.last = d.positions[:0], d.last[:0]
	for _, start := range cached {
		d.positions = appendPositions(d.positions, start, share)
		d.last = append(d.last, int32(start+share-1))
	}
	wanted := 1
	if every {
		wanted = len(tokens)
	}
	d.wanted = appendPositions(d.wanted[:0], len(tokens)-wanted, wanted)
	inputs := []indexInput{
		{graph.InputTokens, tokens, []int64{int64(rows), int64(share)}},
		{graph.InputPositions, d.positions, nil},
		{graph.InputLastPositions, d.last, nil},
		{graph.InputLongest, []int32{int32(longest)}, nil},
		{graph.InputWanted, d.wanted, nil},
	}

	slots := slotRange{firstSlot, rows}
	err := errors.Join(d.cache.bind(d.binding, slots), d.bindLogits(wanted))
	if d.sources != nil {
		inputs, err = append(inputs, d.sources.inputs(slots)...), errors.Join(err, d.sources.bind(d.binding, slots))
	}
	if err = errors.Join(err, d.bindIndices(d.binding, inputs)); err == nil {
		err = d.binding.Run()
	}
	if err != nil {
		return nil, fmt.Errorf("run the model: %w", err)
	}
	return ort.Elements[float32](d.logits)[:wanted*d.cache.shape.Vocabulary], nil
}

func appendPositions(positions []int32, start, count int) []int32 {
	for i := range count {
		positions = append(positions, int32(start+i))
	}
	return positions
}

// indexInput is an int32 input. With no shape it is a vector.
type indexInput struct {
	name   string
	values []int32
	shape  []int64
}

// bindIndices uploads a GPU's inputs itself. Binding host memory would queue
// each copy on a stream of the calling thread's, which the run does not wait
// for if the goroutine has moved to another.
func (d *Decoder) bindIndices(binding *ort.Binding, inputs []indexInput) error {
	// Kernels may take a tensor to be aligned.
	const alignment = 64
	padded := func(input indexInput) int { return (4*len(input.values) + alignment - 1) &^ (alignment - 1) }
	total := 0
	for _, input := range inputs {
		total += padded(input)
	}
	if err := grow(d.host, &d.indices, total); err != nil {
		return err
	}
	if d.cache.dense {
		if err := grow(d.cache.allocator, &d.deviceIndices, total); err != nil {
			return err
		}
	}
	offset := 0
	for _, input := range inputs {
		region := ort.Region{Buffer: d.indices, Offset: offset, Element: onnxpb.DataType_INT32, Shape: input.shape}
		if region.Shape == nil {
			region.Shape = []int64{int64(len(input.values))}
		}
		if binding.ReadsOnDevice(input.name) {
			region.Buffer = d.deviceIndices
		}
		copy(ort.Elements[int32](d.indices)[offset/4:], input.values)
		offset += padded(input)
		if err := binding.Input(input.name, region); err != nil {
			return err
		}
	}
	if !d.cache.dense {
		return nil
	}
	return d.cache.allocator.Write(ort.Block{
		To: ort.Rows{Buffer: d.deviceIndices, Pitch: total}, From: ort.Rows{Buffer: d.indices, Pitch: total}, Width: total, Rows: 1,
	})
}

func (d *Decoder) bindLogits(rows int) error {
	if err := grow(d.host, &d.logits, 4*rows*d.cache.shape.Vocabulary); err != nil {
		return err
	}
	return d.binding.Output(graph.OutputLogits, ort.Region{
		Buffer: d.logits, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(rows), int64(d.cache.shape.Vocabulary)},
	})
}

// grow replaces a buffer that is too small.
func grow(allocator *ort.Allocator, buffer **ort.Buffer, bytes int) (err error) {
	if (*buffer).Size() < bytes {
		(*buffer).Free()
		*buffer, err = allocator.Allocate(bytes + bytes/2)
	}
	return err
}

// Close frees the cache and the session.
func (d *Decoder) Close() error {
	d.freeCaches()
	d.indices.Free()
	d.deviceIndices.Free()
	d.logits.Free()
	var errs []error
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
