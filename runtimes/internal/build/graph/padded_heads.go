package graph

import "github.com/ortserve/ortserve/runtimes/internal/build/weights"

// AttendPadded is [Decoder.Attend] for heads of an even size that may be below the layer's own.
func (d *Decoder) AttendPadded(a Attention, size int) Value {
	kv := d.shape.headsOf(len(d.stored))
	p := d.headPadding(size, kv.Size)
	if a.Key == (Value{}) {
		a.Query = p.add(a.Query, a.Heads+2*kv.Count)
	} else {
		a.Query, a.Key, a.Value = p.add(a.Query, a.Heads), p.add(a.Key, kv.Count), p.add(a.Value, kv.Count)
	}
	return p.remove(d.Attend(a), a.Heads)
}

// AttendAgain is a borrower's attention: that of an earlier call of [Decoder.AttendPadded], counted
// from 0, with other queries. That call's keys and values must have come apart from its queries.
func (d *Decoder) AttendAgain(layer int, query Value, size int) Value {
	earlier := d.stored[layer]
	p := d.headPadding(size, earlier.kv.Size)
	return p.remove(d.attendAgain(layer, p.add(query, earlier.Heads)), earlier.Heads)
}

// headPadding puts zeros after each half of a head, so that RoPE still pairs the halves.
type headPadding struct {
	*Builder
	half, paddedHalf int
	// sources has each padded column's own, and mask zeroes those that have none.
	sources []int
	mask    Value
}

func (b *Builder) headPadding(size, padded int) headPadding {
	p := headPadding{Builder: b, half: size / 2, paddedHalf: padded / 2}
	if size != padded {
		p.sources = make([]int, p.paddedHalf)
		for i := range p.half {
			p.sources[i] = i
		}
		p.mask = b.Constant(weights.Stack(weights.Filled(1, p.half), weights.Filled(0, p.paddedHalf-p.half)))
	}
	return p
}

func (p headPadding) add(x Value, heads int) Value {
	if p.sources == nil {
		return x
	}
	return p.Reshape(p.Mul(p.pick(x, p.half, p.sources), p.mask), -1, heads*2*p.paddedHalf)
}

func (p headPadding) remove(x Value, heads int) Value {
	if p.sources == nil {
		return x
	}
	return p.Reshape(p.pick(x, p.paddedHalf, p.sources[:p.half]), -1, heads*2*p.half)
}

func (p headPadding) pick(x Value, width int, columns []int) Value {
	return p.op("Gather", []Value{p.Reshape(x, -1, width), p.ints(columns...)}, intAttribute("axis", 1))
}
