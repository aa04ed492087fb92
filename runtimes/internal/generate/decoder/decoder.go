// Package decoder runs a decoder graph for the engine, on ONNX Runtime.
package decoder

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Decoder is a session, its KV cache and its recurrent states. A step moves only token ids, lengths
// and block tables to the device, and only the wanted logits back.
type Decoder struct {
	adapting
	cache  cache
	states states
	host   *ort.Allocator
	// source is nil unless the model is an encoder-decoder.
	step, source *program
	limits       *limits
	// logits are one run's, and joined are those of a step that took several.
	logits      *ort.Buffer
	logitsShape [2]int64
	joined      []float32
	// closers undo Open, last first.
	closers []func() error
}

// Open loads the graphs that package graph built in dir for this shape and target.
func Open(dir string, shape graph.DecoderShape, target graph.Target, options ort.SessionOptions) (*Decoder, error) {
	return openFile(dir, graph.ModelFile, shape, target, options)
}

func openFile(dir, file string, shape graph.DecoderShape, target graph.Target, options ort.SessionOptions) (_ *Decoder, err error) {
	d := &Decoder{
		cache:  cache{shape: shape, target: target, blockSize: BlockSize(shape, target)},
		limits: limitsFor(shape, target, options.Device),
	}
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
	d.states = states{shapes: shape.State.Tensors(target), host: d.host, device: d.cache.allocator}
	d.file, d.open = file, func(file string) (*program, error) {
		return d.openProgram(filepath.Join(dir, file), options)
	}
	if d.step, err = d.open(file); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.closeStep)
	if shape.SourceContext > 0 {
		options := options
		options.Stream, options.Captures = nil, false
		if d.source, err = d.openProgram(filepath.Join(dir, graph.SourceDir, graph.ModelFile), options); err != nil {
			return nil, err
		}
		d.closers = append(d.closers, d.source.close)
	}
	return d, nil
}

// Resize implements [engine.Model].
func (d *Decoder) Resize(blocks int) (err error) {
	if blocks < d.cache.blocks {
		defer d.freeLogits()
	}
	if blocks > 0 {
		err = d.cache.resize(blocks)
	}
	if blocks <= 0 || err != nil {
		d.cache.free()
	}
	return err
}

// freeLogits keeps one large step from costing memory for ever.
func (d *Decoder) freeLogits() {
	d.logits.Free()
	d.joined = nil
	ort.ReturnFreedMemory()
}

// Copy implements [engine.Model].
func (d *Decoder) Copy(copies []kv.Copy) error { return d.cache.copy(copies) }

// Encode implements [engine.Model].
func (d *Decoder) Encode(row *engine.Row) error {
	err := d.cache.check(sourceTokens(row))
	if err == nil && d.cache.shape.SourceFrames > 0 {
		err = d.source.bindFeatures(row.Features)
	}
	if err == nil {
		err = d.source.run(batch{rows: []engine.Row{{Tokens: row.Source, Blocks: row.SourceBlocks}}, blockSize: d.cache.blockSize})
	}
	if err != nil {
		return fmt.Errorf("run the encoder: %w", err)
	}
	return nil
}

// Run implements [engine.Model].
func (d *Decoder) Run(rows []engine.Row) (logits []float32, err error) {
	d.turn.Lock()
	defer d.turn.Unlock()
	switch err = d.prepare(rows); {
	case err != nil || len(rows) == 0:
	case d.limits == nil:
		logits, err = d.runOnce(rows)
	default:
		logits, err = d.runInParts(rows)
	}
	if err != nil {
		return nil, fmt.Errorf("run the model: %w", err)
	}
	return logits, nil
}

func (d *Decoder) check(row *engine.Row) error {
	count, context := len(row.Tokens), d.cache.shape.Context
	if count == 0 || row.Past < 0 || row.Past+count > context || row.Wanted < 0 || row.Wanted > count {
		return fmt.Errorf("no row in a context of %d has %d tokens after %d, and wants logits for %d", context, count, row.Past, row.Wanted)
	}
	if d.source != nil {
		if err := d.cache.check(sourceTokens(row)); err != nil {
			return err
		}
	}
	return d.cache.check(ownTokens(row))
}

func (d *Decoder) runOnce(rows []engine.Row) ([]float32, error) {
	// Our operators do nothing for no rows, so then the head's weights are not read.
	b := batch{rows: rows, blockSize: d.cache.blockSize, needsLogits: !d.cache.target.Kernels}
	wanted, vocabulary := countWanted(rows), d.cache.shape.Vocabulary
	made := wanted
	if b.needsLogits {
		made = max(wanted, 1)
	}
	if err := grow(d.host, &d.logits, 4*made*vocabulary); err != nil {
		return nil, err
	}
	d.logitsShape = [2]int64{int64(made), int64(vocabulary)}
	if err := d.step.binding.Output(graph.OutputLogits, ort.Region{Buffer: d.logits, Element: onnxpb.DataType_FLOAT, Shape: d.logitsShape[:]}); err != nil {
		return nil, err
	}
	return ort.Elements[float32](d.logits)[:wanted*vocabulary], d.runAdapted(b)
}

func (d *Decoder) runInParts(rows []engine.Row) ([]float32, error) {
	parts, vocabulary := d.limits.split(rows), d.cache.shape.Vocabulary
	if len(parts) == 1 {
		return d.runOnce(rows)
	}
	size := countWanted(rows) * vocabulary
	d.joined = slices.Grow(d.joined[:0], size)[:size]
	for _, part := range parts {
		logits, err := d.runOnce(part.rows)
		if err != nil {
			return nil, err
		}
		for i, row := range part.rows {
			logits = logits[copy(d.joined[part.starts[i]*vocabulary:], logits[:row.Wanted*vocabulary]):]
		}
	}
	return d.joined, nil
}

// Close frees the cache and the sessions.
func (d *Decoder) Close() error {
	d.cache.free()
	d.states.free()
	d.freeLogits()
	var errs []error
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
