package graph

import "github.com/ortserve/ortserve/runtimes/internal/build/weights"

// AttendPadded is [Decoder.Attend] for heads of an even size below the decoder's
// own. Zeros follow each half of a head, so that RoPE still pairs the halves.
func (d *Decoder) AttendPadded(a Attention, size int) Value {
	half, paddedHalf := size/2, d.shape.HeadSize/2
	if half == paddedHalf {
		return d.Attend(a)
	}
	sources := make([]int, paddedHalf)
	for i := range half {
		sources[i] = i
	}
	mask := d.Constant(weights.Stack(weights.Filled(1, half), weights.Filled(0, paddedHalf-half)))
	columns := func(x Value, width int, indices []int) Value {
		return d.op("Gather", []Value{d.Reshape(x, -1, width), d.ints(indices...)}, intAttribute("axis", 1))
	}
	pad := func(x Value, heads int) Value {
		return d.Reshape(d.Mul(columns(x, half, sources), mask), -1, heads*d.shape.HeadSize)
	}

	if a.Key == (Value{}) {
		a.Query = pad(a.Query, a.Heads+2*d.shape.KVHeads)
	} else {
		a.Query, a.Key, a.Value = pad(a.Query, a.Heads), pad(a.Key, d.shape.KVHeads), pad(a.Value, d.shape.KVHeads)
	}
	return d.Reshape(columns(d.Attend(a), paddedHalf, sources[:half]), -1, a.Heads*size)
}
