package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Activations are matrices with one row for each token of the step, whichever
// sequence it belongs to. Only attention sees sequences.

// Linear is a dense layer. Weight is [out, in]; Bias may be nil.
type Linear struct{ Weight, Bias weights.Tensor }

// Fuse makes one layer whose output is the layers' outputs side by side.
func Fuse(layers ...Linear) Linear {
	var matrices, biases []weights.Tensor
	hasBias := false
	for _, layer := range layers {
		bias := layer.Bias
		if hasBias = hasBias || bias != nil; bias == nil {
			bias = weights.Filled(0, layer.Weight.Shape()[0])
		}
		matrices, biases = append(matrices, layer.Weight), append(biases, bias)
	}
	if !hasBias {
		return Linear{Weight: weights.Stack(matrices...)}
	}
	return Linear{weights.Stack(matrices...), weights.Stack(biases...)}
}

// Linear applies a dense layer to each row.
func (b *Builder) Linear(x Value, layer Linear) Value {
	sums := b.product(x, layer)
	if !b.Kernels {
		b.markSite(x, layer)
	}
	return sums
}

func (b *Builder) product(x Value, layer Linear) Value {
	b.calibrate(x, layer)
	switch {
	case b.quantizes(layer.Weight):
		return b.blockProduct(x, layer, b.Bits)
	case b.Kernels:
		return b.panelProduct(x, layer, 0, layer.Weight.Shape()[0])
	default:
		return b.gemm(x, b.Constant(layer.Weight), b.Constant(layer.Bias))
	}
}

func (b *Builder) gemm(x, weight, bias Value) Value {
	return b.op("Gemm", []Value{x, weight, bias}, intAttribute("transB", 1))
}

// Add is x + y.
func (b *Builder) Add(x, y Value) Value { return b.op("Add", []Value{x, y}) }

// Mul is x * y, element by element.
func (b *Builder) Mul(x, y Value) Value { return b.op("Mul", []Value{x, y}) }

// Reshape gives x a fixed shape, in which one size may be -1.
func (b *Builder) Reshape(x Value, shape ...int) Value {
	return b.op("Reshape", []Value{x, b.ints(shape...)})
}

// Columns is so many of each row's, from the first on.
func (b *Builder) Columns(x Value, first, count int) Value {
	return b.op("Slice", []Value{x, b.ints(first), b.ints(first + count), b.ints(1)})
}

// Float32 converts from the target's float type.
func (b *Builder) Float32(x Value) Value { return b.cast(x, onnxpb.DataType_FLOAT) }

// FromFloat32 converts to the target's float type.
func (b *Builder) FromFloat32(x Value) Value { return b.cast(x, b.Float) }

func (b *Builder) cast(x Value, to onnxpb.DataType) Value {
	if b.Float == onnxpb.DataType_FLOAT {
		return x
	}
	return b.op("Cast", []Value{x}, intAttribute("to", int(to)))
}

// InFloat32 builds a part whose weights are float32 whatever the target. Its
// inputs must be float32 too.
func (b *Builder) InFloat32(part func() Value) Value {
	defer func(float onnxpb.DataType) { b.Float = float }(b.Float)
	b.Float = onnxpb.DataType_FLOAT
	return part()
}

// Scale is x * factor.
func (b *Builder) Scale(x Value, factor float64) Value {
	if factor == 1 {
		return x
	}
	return b.Mul(x, b.scalar(factor))
}

func (b *Builder) scalar(value float64) Value {
	return b.Constant(weights.Filled(float32(value), 1))
}

// Norm is a layer normalization, or an RMS one when it has no Bias.
type Norm struct {
	Weight, Bias weights.Tensor
	Epsilon      float64
}

// Norm normalizes each row.
func (b *Builder) Norm(x Value, norm Norm) Value {
	if b.Kernels {
		return b.opOf(kernelDomain, "Norm", []Value{x, {}, b.Constant(norm.Weight), b.Constant(norm.Bias)}, floatAttribute("epsilon", norm.Epsilon))
	}
	op := "LayerNormalization"
	if norm.Bias == nil {
		op = "SimplifiedLayerNormalization"
	}
	return b.op(op, []Value{x, b.Constant(norm.Weight), b.Constant(norm.Bias)},
		floatAttribute("epsilon", norm.Epsilon), intAttribute("axis", -1))
}

// NormHeads normalizes each head of each row.
func (b *Builder) NormHeads(x Value, heads int, norm Norm) Value {
	if b.Kernels {
		return b.Norm(x, norm)
	}
	size := weights.Len(norm.Weight)
	return b.Reshape(b.Norm(b.Reshape(x, -1, size), norm), -1, heads*size)
}

// AddNorm adds a branch to the residual stream and normalizes the sum, in one
// operator.
func (b *Builder) AddNorm(residual, branch Value, norm Norm) (sum, normed Value) {
	sum, normed = b.newValue("residual"), b.newValue("normed")
	domain, op, outputs := contribDomain, "SkipLayerNormalization", []Value{normed, {}, {}, sum}
	if b.Kernels {
		domain, op, outputs = kernelDomain, "Norm", []Value{normed, sum}
	} else if norm.Bias == nil {
		op = "SkipSimplifiedLayerNormalization"
	}
	b.node(domain, op, []Value{residual, branch, b.Constant(norm.Weight), b.Constant(norm.Bias)}, outputs, floatAttribute("epsilon", norm.Epsilon))
	b.gains[normed] = norm.Weight
	return sum, normed
}
