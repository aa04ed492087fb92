package arch

import (
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// These compute, at conversion, the parts of a forward pass that depend on no text.
// After a failure they do nothing and give nil, since only a weight that was found
// bounds the sizes. The graph reads no constant by then.

func (c *checkpoint) values(tensor weights.Tensor) []float32 {
	if c.failed() {
		return nil
	}
	values := make([]float32, weights.Len(tensor))
	c.fail(tensor.Read(0, values))
	return values
}

// normalize applies a layer norm to each row, in place.
func (c *checkpoint) normalize(rows []float32, norm graph.Norm) {
	gain, bias := c.values(norm.Weight), c.values(norm.Bias)
	if c.failed() {
		return
	}
	for row := range slices.Chunk(rows, len(gain)) {
		var mean, variance float64
		for _, x := range row {
			mean += float64(x) / float64(len(row))
		}
		for _, x := range row {
			variance += (float64(x) - mean) * (float64(x) - mean) / float64(len(row))
		}
		for i, x := range row {
			row[i] = float32((float64(x)-mean)/math.Sqrt(variance+norm.Epsilon))*gain[i] + bias[i]
		}
	}
}

// project applies a dense layer with a bias to an even number of rows.
func (c *checkpoint) project(rows []float32, layer graph.Linear) []float32 {
	matrix, bias := c.values(layer.Weight), c.values(layer.Bias)
	if c.failed() {
		return nil
	}
	in, out := layer.Weight.Shape()[1], len(bias)
	results := make([]float32, len(rows)/in*out)
	// Two rows go together, so that neither sum waits for its last step.
	for row := 0; row < len(rows)/in; row += 2 {
		first, second := rows[row*in:][:in], rows[(row+1)*in:][:in]
		for output := range out {
			var a, b float32
			for i, weight := range matrix[output*in:][:in] {
				a, b = a+weight*first[i], b+weight*second[i]
			}
			results[row*out+output], results[(row+1)*out+output] = a+bias[output], b+bias[output]
		}
	}
	return results
}
