package graph

// GatedUnit is an activation of one dense layer times another. Both have a bias, or neither.
type GatedUnit func(b *Builder, x Value, gate, up Linear) Value

// These are the activations that our products apply themselves, as loops.h numbers them.
const (
	gateSiLU = iota + 1
	gateTanhGELU
	gateGELU
	gateQuickGELU
	gateReLU
)

var kernelGates = map[string]int{
	"silu": gateSiLU, "swish": gateSiLU, "gelu": gateGELU, "gelu_python": gateGELU,
	"gelu_accurate": gateTanhGELU, "gelu_fast": gateTanhGELU, "gelu_new": gateTanhGELU, "gelu_python_tanh": gateTanhGELU, "gelu_pytorch_tanh": gateTanhGELU,
}

// GatedUnitNamed takes transformers' name for the activation.
func GatedUnitNamed(name string) (GatedUnit, error) {
	activation, err := ActivationNamed(name)
	return func(b *Builder, x Value, gate, up Linear) Value {
		if kind := kernelGates[name]; b.Kernels && kind != 0 {
			b.calibrate(x, gate)
			return b.gatedProduct(x, gate, up, kind)
		}
		return b.Mul(activation(b, b.Linear(x, gate)), b.Linear(x, up))
	}, err
}
