package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// A quantized product scales its activations row by row, never over a whole
// step, so that no caller's answer depends on its neighbours.

const (
	// Narrower layers, such as a classifier's head, have little to save.
	minQuantizedSize = 32
	// accuracyInt8 has MatMulNBits quantize activations too, block by block.
	accuracyInt8 = 4
)

// quantizes reports whether a dense layer's weights become integers.
func (b *Builder) quantizes(weight weights.Tensor) bool {
	return b.Bits > 0 && slices.Min(weight.Shape()) >= minQuantizedSize
}

// blockProduct multiplies by integers that have a scale for each block of inputs.
func (b *Builder) blockProduct(x Value, layer Linear, bits int) Value {
	if b.Kernels {
		return b.panelProduct(x, layer, bits, layer.Weight.Shape()[0])
	}
	outputs, inputs := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	block := blockSize(bits)
	blocks := parts(inputs, block)
	scales := make([]float32, 0, outputs*blocks)
	row := make([]float32, blocks*block)
	matrix := b.external(onnxpb.DataType_UINT8, []int{outputs, blocks, block * bits / 8}, func(w *dataWriter) error {
		return w.write(layer.Weight, inputs, func(out []byte, piece []float32) ([]byte, error) {
			copy(row, piece)
			for values := range slices.Chunk(row, block) {
				scale, err := blockScale(values, bits)
				if err != nil {
					return nil, err
				}
				scales, out = append(scales, scale), appendBlock(out, values, scale, bits)
			}
			return out, nil
		})
	})
	attributes := []*onnxpb.Attribute{
		intAttribute("K", inputs), intAttribute("N", outputs), intAttribute("bits", bits), intAttribute("block_size", block),
	}
	inputValues := []Value{x, matrix, b.Constant(weights.Computed(func(i int) float32 { return scales[i] }, outputs, blocks))}
	if !b.CUDA {
		inputValues = append(inputValues, Value{}, Value{}, b.Constant(layer.Bias))
		return b.opOf(contribDomain, "MatMulNBits", inputValues, append(attributes, intAttribute("accuracy_level", accuracyInt8))...)
	}
	// Not every CUDA kernel of the operator takes a bias.
	if x = b.opOf(contribDomain, "MatMulNBits", inputValues, attributes...); layer.Bias != nil {
		x = b.Add(x, b.Constant(layer.Bias))
	}
	return x
}

// blockScale maps the weight of largest magnitude to the lowest integer, which
// has no positive twin. With 4 bits a slightly other step often errs less.
func blockScale(values []float32, bits int) (float32, error) {
	var extreme float32
	for _, v := range values {
		if v-v != 0 {
			return 0, fmt.Errorf("a weight is not finite, so it cannot be stored in int%d", bits)
		}
		if v*v > extreme*extreme {
			extreme = v
		}
	}
	lowest := -float32(int(1) << (bits - 1))
	best := extreme / lowest
	if bits > 4 || extreme == 0 {
		return best, nil
	}
	least := float32(math.Inf(1))
	for nudge := float32(-1); nudge <= 1; nudge += 0.25 {
		scale, loss := extreme/(lowest+nudge), float32(0)
		for _, v := range values {
			miss := v - scale*float32(level(v/scale, bits))
			loss += miss * miss
		}
		if loss < least {
			best, least = scale, loss
		}
	}
	return best, nil
}

// level is the nearest signed integer of so many bits.
func level(v float32, bits int) int {
	half := 1 << (bits - 1)
	return min(max(int(math.RoundToEven(float64(v))), -half), half-1)
}

// code is a weight's level plus half its range.
func code(weight, scale float32, bits int) byte {
	if scale == 0 {
		return 1 << (bits - 1)
	}
	return byte(level(weight/scale, bits) + 1<<(bits-1))
}

// appendBlock makes the first of two codes in a byte the low one.
func appendBlock(packed []byte, values []float32, scale float32, bits int) []byte {
	for i, v := range values {
		if bits == 4 && i%2 == 1 {
			packed[len(packed)-1] |= code(v, scale, bits) << 4
		} else {
			packed = append(packed, code(v, scale, bits))
		}
	}
	return packed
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
		Linear{Weight: weights.Computed(func(i int) float32 { return kept[i] }, outputs, len(loud))})
	quiet := b.Constant(weights.Computed(func(i int) float32 {
		if slices.Contains(loud, i) {
			return 0
		}
		return 1
	}, inputs))
	return b.Add(b.blockProduct(b.Mul(x, quiet), layer, 8), exact)
}
