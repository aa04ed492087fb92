package graph

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Activation is a non-linearity.
type Activation func(*Builder, Value) Value

const quickGELUSlope = 1.702

// activations has transformers' names.
var activations = map[string]Activation{
	"gelu":              GELU,
	"gelu_python":       GELU,
	"gelu_accurate":     tanhGELU,
	"gelu_fast":         tanhGELU,
	"gelu_new":          tanhGELU,
	"gelu_python_tanh":  tanhGELU,
	"gelu_pytorch_tanh": tanhGELU,
	"laplace":           laplace,
	"relu":              ReLU,
	"relu6":             relu6,
	"silu":              silu,
	"sqrtsoftplus":      sqrtSoftplus,
	"swish":             silu,

	"gelu_10":    func(b *Builder, x Value) Value { return b.op("Min", []Value{GELU(b, x), b.scalar(10)}) },
	"hardswish":  func(b *Builder, x Value) Value { return b.Mul(b.Scale(x, 1.0/6), relu6(b, b.Add(x, b.scalar(3)))) },
	"leaky_relu": func(b *Builder, x Value) Value { return b.op("Max", []Value{x, b.Scale(x, 0.01)}) },
	"linear":     func(_ *Builder, x Value) Value { return x },
	"mish":       func(b *Builder, x Value) Value { return b.op("Mish", []Value{x}) },
	"quick_gelu": func(b *Builder, x Value) Value { return sigmoidGated(b, x, quickGELUSlope) },
	"relu2":      func(b *Builder, x Value) Value { return b.Mul(x, ReLU(b, x)) },
	"sigmoid":    Sigmoid,
	"tanh":       Tanh,
}

// ActivationNamed finds an activation by transformers' name for it.
func ActivationNamed(name string) (Activation, error) {
	activation, known := activations[name]
	if !known {
		return nil, fmt.Errorf("%.60q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
	}
	return activation, nil
}

// GELU is the exact one.
func GELU(b *Builder, x Value) Value { return b.opOf(contribDomain, "Gelu", []Value{x}) }

func tanhGELU(b *Builder, x Value) Value { return b.opOf(contribDomain, "FastGelu", []Value{x}) }

// laplace is the distribution function of a normal variable with MEGA's mean and deviation.
func laplace(b *Builder, x Value) Value {
	const mean, deviation = 0.707107, 0.282095
	erf := b.op("Erf", []Value{b.Scale(b.Add(x, b.scalar(-mean)), 1/(deviation*math.Sqrt2))})
	return b.Scale(b.Add(erf, b.scalar(1)), 0.5)
}

func sqrtSoftplus(b *Builder, x Value) Value {
	return b.op("Sqrt", []Value{b.op("Softplus", []Value{x})})
}

// Tanh is the hyperbolic tangent.
func Tanh(b *Builder, x Value) Value { return b.op("Tanh", []Value{x}) }

// Sigmoid is 1 / (1 + exp(-x)).
func Sigmoid(b *Builder, x Value) Value { return b.op("Sigmoid", []Value{x}) }

// ReLU is max(x, 0).
func ReLU(b *Builder, x Value) Value { return b.op("Relu", []Value{x}) }

func relu6(b *Builder, x Value) Value { return b.op("Min", []Value{ReLU(b, x), b.scalar(6)}) }

func silu(b *Builder, x Value) Value { return sigmoidGated(b, x, 1) }

// sigmoidGated is x * sigmoid(alpha * x).
func sigmoidGated(b *Builder, x Value, alpha float64) Value {
	return b.opOf(contribDomain, "QuickGelu", []Value{x}, floatAttribute("alpha", alpha))
}
