package tasks

import "math"

// Similarity is higher for vectors that are more alike.
type Similarity func(a, b []float32) float64

// Similarities go by sentence-transformers' names.
var Similarities = map[string]Similarity{
	"cosine": func(a, b []float32) float64 {
		return dot(a, b) / max(math.Sqrt(dot(a, a)*dot(b, b)), math.SmallestNonzeroFloat64)
	},
	"dot":       dot,
	"euclidean": func(a, b []float32) float64 { return -distance(a, b, 2) },
	"manhattan": func(a, b []float32) float64 { return -distance(a, b, 1) },
}

func distance(a, b []float32, power float64) float64 {
	var sum float64
	for i := range a {
		sum += math.Pow(math.Abs(float64(a[i]-b[i])), power)
	}
	return math.Pow(sum, 1/power)
}
