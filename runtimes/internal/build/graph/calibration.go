package graph

import (
	"errors"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
)

// Calibration carries what a model's dense layers read from one conversion to the
// next. The first builds graphs that measure their inputs, the caller runs those, and
// the second rounds its weights to suit. Inputs are matched by the order of their first use.
type Calibration struct {
	// sums is nil during the first conversion.
	sums []float32
	// claimed counts the sums that this conversion has given to inputs.
	claimed int
	// ends has the count after each input, for the second conversion to check.
	ends []int
}

// Sums ends the first conversion. It returns the memory that its graphs' sessions add to.
func (c *Calibration) Sums() []float32 {
	c.sums, c.claimed = make([]float32, c.claimed), 0
	return c.sums
}

// calibrate finds the moments of a dense layer's input, or else has the graph measure them.
func (b *Builder) calibrate(x Value, layer Linear) {
	if _, seen := b.moments[x]; !seen && b.Calibration != nil && b.quantizes(layer.Weight) {
		b.moments[x] = b.observe(quant.MomentsLen(layer.Weight.Shape()[1]), x)
	}
}

// observe claims so many sums. They are nil during the first conversion, whose graph adds to them.
func (b *Builder) observe(size int, inputs ...Value) (moments quant.Moments) {
	c := b.Calibration
	switch {
	case c.sums == nil:
		b.opOf(kernelDomain, "Observe", inputs, intAttribute("offset", c.claimed))
		c.ends = append(c.ends, c.claimed+size)
	case len(c.ends) == 0 || c.ends[0] != c.claimed+size:
		b.Fail(errors.New("the graph has other dense layers than the one that was calibrated"))
	default:
		moments, c.ends = c.sums[c.claimed:][:size], c.ends[1:]
	}
	c.claimed += size
	return moments
}

// calibrateExperts gives the moments of the input of each expert's last layer, or zeros.
// Only a graph that measures them needs the rows and their batches.
func (b *Builder) calibrateExperts(m Mixture, rows, batches Value) []quant.Moments {
	size := quant.MomentsLen(m.Down[0].Shape()[1])
	if b.Calibration != nil && b.quantizes(m.Down[0]) {
		if sums := b.observe(len(m.Down)*size, rows, batches); sums != nil {
			return sums.OfExperts(len(m.Down))
		}
	}
	return slices.Repeat([]quant.Moments{make(quant.Moments, size)}, len(m.Down))
}

// momentsOf gives zeros for an input that was not measured.
func (b *Builder) momentsOf(x Value, layer Linear) quant.Moments {
	if moments := b.moments[x]; moments != nil {
		return moments
	}
	return make(quant.Moments, quant.MomentsLen(layer.Weight.Shape()[1]))
}
