package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// checkpoint hands weights to a forward pass, checking each one's shape and
// noting which were taken.
type checkpoint struct {
	source *weights.Checkpoint
	// prefixes may start a weight's name.
	prefixes []string
	fail     func(error)
	// failed is set only for encoders.
	failed func() bool
	used   map[string]bool
}

func (c *checkpoint) spellings() []string { return append(slices.Clip(c.prefixes), "") }

func (c *checkpoint) find(name string) (weights.Tensor, bool) {
	for _, prefix := range c.spellings() {
		spelling := prefix + name
		if tensor, found := c.source.Tensor(spelling); found {
			c.used[spelling] = true
			return tensor, true
		}
	}
	return nil, false
}

// tensor returns a placeholder after a failure, so that the pass can run on.
func (c *checkpoint) tensor(name string, shape ...int) weights.Tensor {
	tensor, found := c.find(name)
	switch {
	case !found:
		c.fail(fmt.Errorf("weight %q is missing; the checkpoint does not match config.json", name))
	case !slices.Equal(tensor.Shape(), shape):
		c.fail(fmt.Errorf("weight %q has shape %v, but config.json implies %v", name, tensor.Shape(), shape))
	default:
		return tensor
	}
	return weights.Filled(0, shape...)
}

func (c *checkpoint) linear(name string, in, out int, hasBias bool) graph.Linear {
	layer := graph.Linear{Weight: c.tensor(name+".weight", out, in)}
	if hasBias {
		layer.Bias = c.tensor(name+".bias", out)
	}
	return layer
}

// splitLinear undoes [graph.Fuse], for layers of one size.
func splitLinear(fused graph.Linear, count int) []graph.Linear {
	layers, rows := make([]graph.Linear, count), fused.Weight.Shape()[0]/count
	for i := range layers {
		if layers[i].Weight = weights.Rows(fused.Weight, i*rows, rows); fused.Bias != nil {
			layers[i].Bias = weights.Rows(fused.Bias, i*rows, rows)
		}
	}
	return layers
}

func (c *checkpoint) rmsNorm(name string, size int, epsilon float64) graph.Norm {
	return graph.Norm{Weight: c.tensor(name+".weight", size), Epsilon: epsilon}
}

func (c *checkpoint) layerNorm(name string, size int, epsilon float64) graph.Norm {
	return graph.Norm{Weight: c.tensor(name+".weight", size), Bias: c.tensor(name+".bias", size), Epsilon: epsilon}
}

// skip passes over buffers that older checkpoints store but that transformers
// computes afresh.
func (c *checkpoint) skip(names ...string) {
	for _, name := range names {
		c.find(name)
	}
}

// anyOf is the first that the checkpoint has of the names of one weight. It
// passes over the others.
func (c *checkpoint) anyOf(names ...string) string {
	chosen := names[0]
	for _, name := range slices.Backward(names) {
		if _, found := c.find(name); found {
			chosen = name
		}
	}
	return chosen
}

// refuseUnused passes over the weights whose names start with one of spare.
func (c *checkpoint) refuseUnused(spare []string) {
	for _, start := range spare {
		for _, prefix := range c.spellings() {
			for _, name := range c.source.Names() {
				c.used[name] = c.used[name] || strings.HasPrefix(name, prefix+start)
			}
		}
	}
	unused := slices.DeleteFunc(c.source.Names(), func(name string) bool { return c.used[name] })
	if len(unused) == 0 {
		return
	}
	const shown = 4
	list := strings.Join(unused[:min(shown, len(unused))], ", ")
	if len(unused) > shown {
		list += fmt.Sprintf(" and %d more", len(unused)-shown)
	}
	c.fail(fmt.Errorf("the checkpoint has weights that config.json's architecture has no place for: %s", list))
}
