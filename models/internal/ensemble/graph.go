package ensemble

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	v2 "github.com/ortserve/ortserve/v2"
)

// fromRequest stands for a step, as the source of the ensemble's own inputs.
const fromRequest = -1

// graph is how tensors flow among the steps, whatever their models are.
type graph struct {
	steps []v2.EnsembleStep
	// sources has the step that gives each tensor.
	sources map[string]int
	// order has each step after those that it reads from.
	order []int
}

func newGraph(inputs, outputs []v2.TensorMetadata, steps []v2.EnsembleStep) (*graph, error) {
	g := &graph{steps: steps, sources: map[string]int{}}
	for _, input := range inputs {
		g.sources[input.Name] = fromRequest
	}
	for i, step := range steps {
		for _, tensor := range tensorsOf(step.Outputs) {
			if source, isTaken := g.sources[tensor]; isTaken {
				return nil, fmt.Errorf("tensor %q comes from both %s and %s; rename one", tensor, g.describe(source), g.describe(i))
			}
			g.sources[tensor] = i
		}
	}
	if err := g.checkEnds(outputs); err != nil {
		return nil, err
	}
	for i := range steps {
		if err := g.place(i, nil); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// checkEnds finds a tensor that nothing gives, or that nothing reads.
func (g *graph) checkEnds(outputs []v2.TensorMetadata) error {
	names, read := slices.Sorted(maps.Keys(g.sources)), map[string]bool{}
	for i, step := range g.steps {
		for _, tensor := range tensorsOf(step.Inputs) {
			if _, isGiven := g.sources[tensor]; !isGiven {
				return fmt.Errorf("%s reads tensor %q, which is neither an input of the ensemble nor a value in an output_map%s", g.describe(i), tensor, hint(tensor, names))
			}
			read[tensor] = true
		}
	}
	for _, output := range outputs {
		if _, isGiven := g.sources[output.Name]; !isGiven {
			return fmt.Errorf("no step gives the ensemble's output %q; make it a value in an output_map%s", output.Name, hint(output.Name, names))
		}
		read[output.Name] = true
	}
	for _, tensor := range names {
		if !read[tensor] {
			return fmt.Errorf("tensor %q, from %s, is unused; make it a value in an input_map or an output of the ensemble, or remove it", tensor, g.describe(g.sources[tensor]))
		}
	}
	return nil
}

// place adds a step to the order. waiting are the steps that need it, each read by the one before.
func (g *graph) place(step int, waiting []int) error {
	if step == fromRequest || slices.Contains(g.order, step) {
		return nil
	}
	if first := slices.Index(waiting, step); first >= 0 {
		var cycle []string
		for _, i := range waiting[first:] {
			cycle = append(cycle, g.describe(i))
		}
		return fmt.Errorf("the steps form a cycle: %s", strings.Join(append(cycle, g.describe(step)), " needs "))
	}
	for _, tensor := range tensorsOf(g.steps[step].Inputs) {
		if err := g.place(g.sources[tensor], append(waiting, step)); err != nil {
			return err
		}
	}
	g.order = append(g.order, step)
	return nil
}

// needs returns the steps that lead to some outputs, in order, and the tensors on the way.
func (g *graph) needs(outputs []string) (steps []int, tensors map[string]bool) {
	tensors = map[string]bool{}
	for _, output := range outputs {
		tensors[output] = true
	}
	for _, i := range slices.Backward(g.order) {
		if slices.ContainsFunc(tensorsOf(g.steps[i].Outputs), func(tensor string) bool { return tensors[tensor] }) {
			steps = append(steps, i)
			for _, tensor := range g.steps[i].Inputs {
				tensors[tensor] = true
			}
		}
	}
	slices.Reverse(steps)
	return steps, tensors
}

func (g *graph) describe(step int) string {
	if step == fromRequest {
		return "the ensemble's inputs"
	}
	return lifecycle.DescribeStep(step, g.steps[step])
}

func tensorsOf(mapping map[string]string) []string { return slices.Sorted(maps.Values(mapping)) }

func hint(name string, known []string) string {
	if meant := nearmiss.Of(name, known); meant != "" {
		return fmt.Sprintf(" (did you mean %q?)", meant)
	}
	return ""
}
