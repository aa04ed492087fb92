package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// MostExperts repeats kernels/experts.c.
const MostExperts = 4096

// Mixture is a layer's experts. Each is a gated unit and then a dense layer, with no biases.
type Mixture struct {
	// These have a matrix for each expert.
	Gate, Up, Down []weights.Tensor
	// Activation is transformers' name for that of the gate.
	Activation string
	// Scores has one for each row and expert. A row goes to its Picks best experts, and
	// their shares are its softmax: over those alone if Normalizes is set, and else over all.
	Scores     Value
	Picks      int
	Normalizes bool
	// Scales, unless nil, multiplies each expert's share.
	Scales weights.Tensor
	// Shared, unless omitted, is the result of an expert that every row has. Its share is the sigmoid of SharedScore.
	Shared, SharedScore Value
}

// Scores applies a router. Its weights never become integers, since they are few, and a small error picks another expert.
func (b *Builder) Scores(x Value, router weights.Tensor) Value {
	defer func(bits int) { b.Bits = bits }(b.Bits)
	b.Bits = 0
	return b.Linear(x, Linear{Weight: router})
}

// Mix sums the results of each row's experts, by their shares.
func (b *Builder) Mix(x Value, m Mixture) Value {
	activation, err := ActivationNamed(m.Activation)
	if b.Fail(err); b.Failed() {
		return x
	}
	b.calibrate(x, Linear{Weight: m.Gate[0]})
	if b.Kernels {
		return b.mixInBatches(x, m, activation)
	}
	if m.isFusable() && b.CUDA {
		b.probeExperts(m)
	}
	var y Value
	if m.isFusable() && !b.PlainExperts {
		y = b.mixFused(x, m)
	} else {
		y = b.mixAll(x, m, activation)
	}
	if m.Shared == (Value{}) {
		return y
	}
	return b.Add(y, b.Mul(m.Shared, Sigmoid(b, m.SharedScore)))
}

// expertInputs are rows in the order of their experts, as kernels/experts.h describes.
type expertInputs struct {
	rows, batches Value
	// moments has each expert's, or one for all.
	moments []quant.Moments
}

// mixInBatches uses our own operators, and reads only the experts that some row picked.
func (b *Builder) mixInBatches(x Value, m Mixture, activation Activation) Value {
	batches, places, shares := b.newValue("batches"), b.newValue("places"), b.newValue("shares")
	b.node(kernelDomain, "Route", []Value{m.Scores, b.Constant(m.Scales)}, []Value{batches, places, shares},
		intAttribute("picks", m.Picks), flagAttribute("normalizes", m.Normalizes))
	in := expertInputs{b.opOf(kernelDomain, "Dispatch", []Value{x, places}), batches, []quant.Moments{b.momentsOf(x, Linear{Weight: m.Gate[0]})}}

	inner, width := m.Gate[0].Shape()[0], m.Gate[0].Shape()[1]
	quantizes := b.quantizes(m.Gate[0])
	if kind := kernelGates[m.Activation]; kind != 0 {
		both := make([]weights.Tensor, len(m.Gate))
		for i := range both {
			both[i] = halfPanels{m.Gate[i], m.Up[i]}
		}
		in.rows = b.expertProduct(in, both, quantizes, intAttribute("outputs", inner), intAttribute("gated", kind))
	} else {
		gate := activation(b, b.expertProduct(in, m.Gate, quantizes, intAttribute("outputs", inner)))
		in.rows = b.Mul(gate, b.expertProduct(in, m.Up, quantizes, intAttribute("outputs", inner)))
	}
	if in.moments = b.calibrateExperts(m, in.rows, batches); b.Bits != 4 { // Only those roundings differ.
		in.moments = in.moments[:1]
	}
	results := b.expertProduct(in, m.Down, quantizes, intAttribute("outputs", width))
	return b.opOf(kernelDomain, "Combine", []Value{results, places, shares, m.Shared, m.SharedScore})
}

// matrices are several of one shape, one after another. Each has zeros up to a size.
type matrices struct {
	each          []weights.Tensor
	rows, columns int
}

func (m matrices) Shape() []int { return []int{len(m.each) * m.rows, m.columns} }

func (m matrices) Read(offset int, into []float32) error {
	shape := m.each[0].Shape()
	height, width := shape[0], shape[1]
	clear(into)
	for len(into) > 0 {
		matrix, row, column := m.each[offset/m.columns/m.rows], offset/m.columns%m.rows, offset%m.columns
		count, stored := m.columns-column, width-column
		if row < height && width == m.columns { // Then the rows follow each other.
			count = (height-row)*width - column
			stored = count
		}
		if row < height && stored > 0 {
			if err := matrix.Read(row*width+column, into[:min(stored, len(into))]); err != nil {
				return err
			}
		}
		offset, into = offset+count, into[min(count, len(into)):]
	}
	return nil
}
