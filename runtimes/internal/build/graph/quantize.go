package graph

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// A quantized product scales its activations row by row, never over a whole
// step, so that no caller's answer depends on its neighbours.

// Narrower layers, such as a classifier's head, have little to save.
const minQuantizedSize = 32

// quantizes reports whether a dense layer's weights become integers.
func (b *Builder) quantizes(weight weights.Tensor) bool {
	return b.Bits > 0 && slices.Min(weight.Shape()) >= minQuantizedSize
}

// blockProduct multiplies by integers that have a scale for each block of inputs.
func (b *Builder) blockProduct(x Value, layer Linear, bits int) Value {
	if b.Kernels {
		return b.panelProduct(x, layer, bits, layer.Weight.Shape()[0])
	}
	return b.libraryProduct(x, layer, bits)
}

// roundedRows are some outputs' scales and codes, output after output.
type roundedRows struct {
	first, count int
	scales       []float32
	codes        []byte
}

// round rounds a layer's weights on every core. It hands
// them on a few outputs at a time, from several goroutines and in no order.
func (w *dataWriter) round(weight weights.Tensor, round quant.Rounding, keep func(roundedRows)) error {
	const block = quant.Block
	outputs, inputs := weight.Shape()[0], weight.Shape()[1]
	blocks := parts(inputs, block)
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for first := 0; first < outputs && failed.Err() == nil; first += panelWidth {
		count := min(panelWidth, outputs-first)
		piece := make([]float32, count*inputs)
		if err := errors.Join(w.canceled(), weight.Read(first*inputs, piece)); err != nil {
			return errors.Join(err, group.Wait())
		}
		group.Go(func() error {
			rows := roundedRows{first, count, make([]float32, count*blocks), make([]byte, count*blocks*block)}
			row := make([]float32, blocks*block)
			for i := range count {
				clear(row[copy(row, piece[i*inputs:][:inputs]):])
				if err := round(row, rows.scales[i*blocks:][:blocks], rows.codes[i*blocks*block:][:blocks*block]); err != nil {
					return err
				}
			}
			keep(rows)
			return nil
		})
	}
	return group.Wait()
}
