package arch

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// experts is the shape of a family's mixtures.
type experts struct {
	count, picks, width, inner int
	activation                 string
	normalizes                 bool
}

// readExperts takes the defaults, and the key that says how many experts a token has.
func readExperts(c *config, picksKey string, e experts) experts {
	e.count = c.bounded("num_experts", e.count, graph.MostExperts)
	e.picks = c.bounded(picksKey, e.picks, e.count)
	e.inner = c.size("moe_intermediate_size", e.inner)
	return e
}

// mixture takes the experts from a module that has them stacked in two tensors, or else as modules of their own.
func (e experts) mixture(w *checkpoint, module string, scores graph.Value) graph.Mixture {
	m := graph.Mixture{Activation: e.activation, Scores: scores, Picks: e.picks, Normalizes: e.normalizes}
	matrix := func(expert int, name string, in, out int) weights.Tensor {
		return w.tensor(fmt.Sprintf("%s.%d.%s.weight", module, expert, name), out, in)
	}
	if _, isStacked := w.find(module + ".gate_up_proj"); isStacked {
		gateAndUp := weights.Reshaped(w.tensor(module+".gate_up_proj", e.count, 2*e.inner, e.width), e.count*2*e.inner, e.width)
		down := weights.Reshaped(w.tensor(module+".down_proj", e.count, e.width, e.inner), e.count*e.width, e.inner)
		for i := range e.count {
			m.Gate = append(m.Gate, weights.Rows(gateAndUp, 2*i*e.inner, e.inner))
			m.Up = append(m.Up, weights.Rows(gateAndUp, (2*i+1)*e.inner, e.inner))
			m.Down = append(m.Down, weights.Rows(down, i*e.width, e.width))
		}
		return m
	}
	for i := range e.count {
		m.Gate = append(m.Gate, matrix(i, "gate_proj", e.width, e.inner))
		m.Up = append(m.Up, matrix(i, "up_proj", e.width, e.inner))
		m.Down = append(m.Down, matrix(i, "down_proj", e.inner, e.width))
	}
	return m
}
