package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/weights"
)

// checkpoint hands weights to a forward pass, checking each one's shape and
// noting which were taken.
type checkpoint struct {
	source     *weights.Checkpoint
	basePrefix string
	fail       func(error)
	used       map[string]bool
}

func (c *checkpoint) find(name string) (weights.Tensor, bool) {
	for _, spelling := range []string{c.basePrefix + name, name} {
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
	return weights.Computed(func(int) float32 { return 0 }, shape...)
}

func (c *checkpoint) linear(name string, in, out int, hasBias bool) graph.Linear {
	layer := graph.Linear{Weight: c.tensor(name+".weight", out, in)}
	if hasBias {
		layer.Bias = c.tensor(name+".bias", out)
	}
	return layer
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

// languageModel is the embedding table and the head that share a vocabulary.
type languageModel struct {
	g     *graph.Decoder
	table graph.Value
	// untied is nil when the table is the head too.
	untied weights.Tensor
}

// languageModel finds a tied table under either of its two names, since a
// checkpoint may store either or both.
func (c *checkpoint) languageModel(g *graph.Decoder, table string, vocabulary, width int, tied bool) languageModel {
	const head = "lm_head.weight"
	if !tied {
		return languageModel{g, g.Constant(c.tensor(table, vocabulary, width)), c.tensor(head, vocabulary, width)}
	}
	return languageModel{g: g, table: g.TiedTable(c.tensor(c.anyOf(table, head), vocabulary, width))}
}

func (m languageModel) embed() graph.Value { return m.g.Rows(m.table, m.g.Tokens) }

func (m languageModel) logits(x graph.Value) graph.Value {
	if m.untied != nil {
		return m.g.Head(x, graph.Linear{Weight: m.untied})
	}
	return m.g.TiedLinear(x, m.table)
}

func (c *checkpoint) refuseUnused() {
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
