package tasks

import (
	"math"
	"slices"
)

// Activation is a function of each value by itself.
type Activation func(float64) float64

// Activations go by the names of their classes in torch.nn, and have those
// classes' default options, since sentence-transformers saves no others.
var Activations = map[string]Activation{
	"Identity":  func(x float64) float64 { return x },
	"Tanh":      math.Tanh,
	"Sigmoid":   func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	"ReLU":      func(x float64) float64 { return max(x, 0) },
	"LeakyReLU": func(x float64) float64 { return max(x, x/100) },
	"GELU":      func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
	"SiLU":      func(x float64) float64 { return x / (1 + math.Exp(-x)) },
}

// Dense is a layer that follows the pooling. Weight is [out, in].
type Dense struct {
	Weight, Bias []float32
	Activation   Activation
	// Residual adds the input to the result, through Projection unless that is nil.
	Residual   bool
	Projection []float32
}

// Apply returns a new vector.
func (d Dense) Apply(vector []float32) []float32 {
	out := slices.Clone(d.Bias)
	for i := range out {
		out[i] = float32(d.Activation(float64(out[i]) + dot(d.Weight[i*len(vector):], vector)))
		if d.Projection != nil {
			out[i] += float32(dot(d.Projection[i*len(vector):], vector))
		} else if d.Residual {
			out[i] += vector[i]
		}
	}
	return out
}

// LayerNorm is torch's, with its default epsilon.
type LayerNorm struct{ Weight, Bias []float32 }

// Apply works in place.
func (l LayerNorm) Apply(vector []float32) []float32 {
	var sum float64
	for _, value := range vector {
		sum += float64(value)
	}
	width := float64(len(vector))
	for i := range vector {
		vector[i] -= float32(sum / width)
	}
	deviation := float32(math.Sqrt(dot(vector, vector)/width + 1e-5))
	for i, value := range vector {
		vector[i] = value/deviation*l.Weight[i] + l.Bias[i]
	}
	return vector
}

// Normalize scales a vector to unit length, in place. Zeros stay zeros.
func Normalize(vector []float32) []float32 {
	length := max(math.Sqrt(dot(vector, vector)), 1e-12)
	for i, value := range vector {
		vector[i] = float32(float64(value) / length)
	}
	return vector
}

// dot reads as much of a as b is long.
// dot keeps four sums, since each addition waits for the one before.
func dot(a, b []float32) float64 {
	var s0, s1, s2, s3 float64
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0, s1 = s0+float64(a[0])*float64(b[0]), s1+float64(a[1])*float64(b[1])
		s2, s3 = s2+float64(a[2])*float64(b[2]), s3+float64(a[3])*float64(b[3])
	}
	for i, value := range b {
		s0 += float64(a[i]) * float64(value)
	}
	return s0 + s1 + s2 + s3
}
