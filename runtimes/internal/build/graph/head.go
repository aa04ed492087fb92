package graph

import (
	"cmp"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// Head applies the dense layer that gives a vocabulary's logits. It has the last
// word, so it keeps 8 bits when the others have 4.
func (b *Builder) Head(x Value, layer Linear) Value {
	if !b.quantizes(layer.Weight) {
		return b.product(x, layer)
	}
	b.calibrate(x, layer)
	loud := b.loudInputs(x)
	if len(loud) == 0 {
		return b.blockProduct(x, layer, 8)
	}
	return b.splitProduct(x, layer, loud)
}

// TiedHead is [Builder.TiedLinear] for a decoder's logits. With our operators it can do
// with 4 bits, since the table has the exact weights to work the largest logits out again.
func (d *Decoder) TiedHead(x, table Value) Value {
	layer := Linear{Weight: d.tables[table]}
	if d.Bits != 4 || !d.Kernels || !d.quantizes(layer.Weight) || len(d.loudInputs(x)) > 0 {
		return d.TiedLinear(x, table)
	}
	logits := d.Linear(x, layer)
	tokens := d.opOf(kernelDomain, "Likeliest", []Value{logits})
	return d.opOf(kernelDomain, "Rescore", []Value{logits, tokens, x, d.Rows(table, tokens)})
}

// loudInputs are the few that a norm's gain makes far larger than the others, as
// GPT-2's last does. Each would magnify the rounding of its weights, and drown
// the other inputs of its block.
func (b *Builder) loudInputs(x Value) []int {
	const most, timesTheMedian = 16, 3
	tensor := b.gains[x]
	if tensor == nil {
		return nil
	}
	gains, inputs := make([]float32, weights.Len(tensor)), make([]int, weights.Len(tensor))
	b.Fail(tensor.Read(0, gains))
	for i, gain := range gains {
		gains[i], inputs[i] = max(gain, -gain), i
	}
	slices.SortStableFunc(inputs, func(i, j int) int { return cmp.Compare(gains[j], gains[i]) })
	median := gains[inputs[len(inputs)/2]]
	return slices.DeleteFunc(inputs[:most], func(i int) bool { return gains[i] <= timesTheMedian*median })
}

// splitProduct keeps the loud inputs' weights in floating point, and the others in 8 bits.
func (b *Builder) splitProduct(x Value, layer Linear, loud []int) Value {
	outputs, inputs := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	row, kept := make([]float32, inputs), make([]float32, 0, outputs*len(loud))
	for output := 0; output < outputs && b.err == nil; output++ {
		b.Fail(layer.Weight.Read(output*inputs, row))
		for _, input := range loud {
			kept = append(kept, row[input])
		}
	}
	// It is too narrow to be quantized.
	exact := b.Linear(b.op("Gather", []Value{x, b.ints(loud...)}, intAttribute("axis", 1)),
		Linear{Weight: weights.Of(kept, outputs, len(loud))})
	quiet := b.Constant(weights.Computed(func(i int) float32 {
		if slices.Contains(loud, i) {
			return 0
		}
		return 1
	}, inputs))
	return b.Add(b.blockProduct(b.Mul(x, quiet), layer, 8), exact)
}
