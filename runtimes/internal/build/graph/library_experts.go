package graph

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// isFusable reports whether ONNX Runtime's MoE computes this mixture. SiLU is the only gate that it has.
func (m Mixture) isFusable() bool {
	return kernelGates[m.Activation] == gateSiLU && m.Scales == nil
}

// mixFused uses ONNX Runtime's MoE or QMoE, which read only the experts that some row picked.
func (b *Builder) mixFused(x Value, m Mixture) Value {
	var y Value
	if b.Float == onnxpb.DataType_BFLOAT16 {
		// In bf16, CUDA's MoE reads its scores as if they were fp32, and so picks other experts.
		toHalf := func(x Value) Value { return b.cast(x, onnxpb.DataType_FLOAT16) }
		b.Float = onnxpb.DataType_FLOAT16
		y = b.fusedExperts(toHalf(x), toHalf(m.Scores), m)
		b.Float = onnxpb.DataType_BFLOAT16
		y = b.cast(y, b.Float)
	} else {
		y = b.fusedExperts(x, m.Scores, m)
	}
	if m.Normalizes {
		return y
	}
	best, _ := b.bestExperts(m)
	return b.Mul(y, b.FromFloat32(b.op("ReduceSum", []Value{best, b.ints(1)})))
}

// fusedExperts has shares that sum to 1, since only then do the operator's kernels for the CPU and for CUDA agree.
func (b *Builder) fusedExperts(x, scores Value, m Mixture) Value {
	experts, inner, inputs := len(m.Gate), m.Gate[0].Shape()[0], m.Gate[0].Shape()[1]
	height, width := parts(inner, fusedTile)*fusedTile, parts(inputs, fusedTile)*fusedTile
	interleaved := make([]weights.Tensor, experts)
	for i := range interleaved {
		interleaved[i] = weights.Picked(weights.Stack(m.Gate[i], m.Up[i]), 2*inner, func(row int) int { return row%2*inner + row/2 })
	}
	first, second := matrices{interleaved, 2 * height, width}, matrices{m.Down, width, height}
	attributes := []*onnxpb.Attribute{
		intAttribute("k", m.Picks), intAttribute("normalize_routing_weights", 1), textAttribute("activation_type", "swiglu"),
		intAttribute("swiglu_fusion", 1), floatAttribute("activation_alpha", 1), floatAttribute("activation_beta", 0),
	}
	if !b.quantizes(m.Gate[0]) {
		return b.trimmed(b.opOf(contribDomain, "MoE", []Value{
			b.widened(x, inputs, width), scores,
			b.Constant(weights.Reshaped(first, experts, 2*height, width)), {}, b.Constant(weights.Reshaped(second, experts, width, height)),
		}, attributes...), inputs, width)
	}

	x, round := b.libraryInputs(x, paddedMoments(b.momentsOf(x, Linear{Weight: m.Gate[0]}), width), b.Bits, inputs)
	moments := b.calibrateExperts(m, Value{}, Value{})
	firstCodes, firstScales := b.packExperts(first, func(int) quant.Rounding { return round })
	secondCodes, secondScales := b.packExperts(second, func(expert int) quant.Rounding {
		if b.Bits == 8 {
			return quant.PlainBytes
		}
		// These inputs never leave the operator, so nothing can mix them. Each gets its factor from the scales of its row of Up.
		moments, blocks := paddedMoments(moments[expert], height), width/quant.Block
		factors := moments.UnmixedFactors()
		for i := range height * blocks {
			firstScales[(2*(expert*height+i/blocks)+1)*blocks+i%blocks] *= factors[i/blocks]
		}
		return quant.UnmixedNibbles(quant.EvenLevels, moments, factors)
	})
	attributes = append(attributes, intAttribute("expert_weight_bits", b.Bits), intAttribute("block_size", quant.Block), intAttribute("weights_prepacked", 0))
	return b.trimmed(b.opOf(contribDomain, "QMoE", []Value{
		x, scores,
		firstCodes, b.Constant(weights.Of(firstScales, experts, 2*height, width/quant.Block)), {},
		secondCodes, b.Constant(weights.Of(secondScales, experts, width, height/quant.Block)),
	}, attributes...), inputs, width)
}

// packExperts has one expert's codes in memory at a time.
func (b *Builder) packExperts(all matrices, round func(expert int) quant.Rounding) (codes Value, scales []float32) {
	experts, count := len(all.each), all.rows*all.columns/quant.Block
	scales = make([]float32, experts*count)
	codes = b.external(onnxpb.DataType_UINT8, []int{experts, all.rows, all.columns * b.Bits / 8}, func(w *dataWriter) error {
		for i := range experts {
			if err := w.pack(matrices{all.each[i:][:1], all.rows, all.columns}, round(i), b.Bits, all.columns, scales[i*count:][:count]); err != nil {
				return err
			}
		}
		return nil
	})
	return codes, scales
}

// mixAll is the plain way: all the experts are one wide gated unit, and those that a row did not pick have no share.
func (b *Builder) mixAll(x Value, m Mixture, activation Activation) Value {
	experts, inner, width := len(m.Gate), m.Gate[0].Shape()[0], m.Gate[0].Shape()[1]
	if !b.quantizes(m.Gate[0]) {
		defer func(bits int) { b.Bits = bits }(b.Bits)
		b.Bits = 0
	}
	// No block of inputs may span two experts.
	height := parts(inner, quant.Block) * quant.Block
	gate := activation(b, b.Linear(x, Linear{Weight: matrices{m.Gate, height, width}}))
	x = b.Reshape(b.Mul(gate, b.Linear(x, Linear{Weight: matrices{m.Up, height, width}})), -1, experts, height)
	x = b.Reshape(b.Mul(x, b.shares(m)), -1, experts*height)
	b.moments[x] = slices.Concat(b.calibrateExperts(m, Value{}, Value{})...)
	sideBySide := weights.Picked(matrices{m.Down, width, height}, experts*width, func(row int) int { return row%experts*width + row/experts })
	return b.Linear(x, Linear{Weight: weights.Reshaped(sideBySide, width, experts*height)})
}

// bestExperts gives each row's picks, and their softmax over all the experts in float32.
func (b *Builder) bestExperts(m Mixture) (best, picks Value) {
	best, picks = b.newValue("best"), b.newValue("picks")
	b.node("", "TopK", []Value{b.op("Softmax", []Value{b.Float32(m.Scores)}), b.ints(m.Picks)}, []Value{best, picks})
	return best, picks
}

// shares is [rows, experts, 1]. It never indexes by a pick, since those of a row with a NaN could be anything.
func (b *Builder) shares(m Mixture) Value {
	best, picks := b.bestExperts(m)
	return b.FromFloat32(b.InFloat32(func() Value {
		if m.Normalizes {
			best = b.op("Div", []Value{best, b.op("ReduceSum", []Value{best, b.ints(1)})})
		}
		numbers := make([]int, len(m.Gate))
		for i := range numbers {
			numbers[i] = i
		}
		isPicked := b.op("Equal", []Value{b.Reshape(picks, -1, 1, m.Picks), b.Reshape(b.ints(numbers...), -1, 1)})
		// CUDA sums over the last axis without cuDNN.
		shares := b.op("ReduceSum", []Value{b.op("Where", []Value{isPicked, b.Reshape(best, -1, 1, m.Picks), b.scalar(0)}), b.ints(2)})
		if m.Scales != nil {
			shares = b.Mul(shares, b.Constant(weights.Reshaped(m.Scales, len(m.Gate), 1)))
		}
		return shares
	}))
}

// paddedMoments are for a layer that has zeros for its further inputs.
func paddedMoments(moments quant.Moments, inputs int) quant.Moments {
	return slices.Concat(moments, make(quant.Moments, quant.MomentsLen(inputs)-len(moments)))
}
