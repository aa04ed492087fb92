package onnx

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// checks builds the nodes that guard one operator. They use only operators that
// mean the same in every version. Each check yields 0 or fails the run: by an
// index out of range, or by a division by zero.
type checks struct {
	*guarding
	node  *onnxpb.Node
	sways map[string]sway

	nodes []*onnxpb.Node
	// need is what the nodes now being added demand, in words.
	need string
	// zeros are the checks' results, and gate is the input that waits for them.
	zeros []string
	gate  int
}

// require adds a check on an input, if the operator has it and a caller has that much sway over it.
func (c *checks) require(input int, over sway, need string, zero func(tensor string) string) {
	if tensor := c.input(input); tensor != "" && c.sways[tensor] <= over {
		c.add(input, need, zero)
	}
}

func (c *checks) add(input int, need string, zero func(tensor string) string) {
	c.need = fmt.Sprintf("%s needs its input %q to %s", c.node.GetOpType(), c.input(input), need)
	if c.zeros == nil {
		c.gate = input
	}
	c.zeros = append(c.zeros, zero(c.input(input)))
}

func (c *checks) input(at int) string {
	if at < 0 || at >= len(c.node.Input) {
		return ""
	}
	return c.node.Input[at]
}

func (c *checks) rank(input, rank int) {
	c.require(input, swaysRank, fmt.Sprint("have rank ", rank), func(x string) string { return c.equal(c.rankOf(x), c.number(rank)) })
}

func (c *checks) leastRank(input, rank int) {
	c.require(input, swaysRank, fmt.Sprintf("have rank %d or more", rank), func(x string) string {
		return c.divideBy(c.op("Div", c.rankOf(x), c.number(rank)))
	})
}

func (c *checks) equalRanks() {
	varies := false
	for _, x := range c.node.Input {
		varies = varies || c.sways[x] == swaysRank
	}
	for input := 1; varies && input < len(c.node.Input); input++ {
		c.add(input, "have the rank of the first", func(x string) string { return c.equal(c.rankOf(x), c.rankOf(c.input(0))) })
	}
}

// equalRanksInSequence loops over the first input's tensors. A sequence cannot be
// reshaped, so the operator waits for it to gain and lose a tensor instead.
func (c *checks) equalRanksInSequence() {
	sequence := c.input(0)
	if sequence == "" || c.sways[sequence] != swaysRank {
		return
	}
	c.need = fmt.Sprintf("%s needs its input %q to hold tensors of one rank", c.node.GetOpType(), sequence)
	rank := c.rankOf(c.op("SequenceAt", sequence, c.number(0)))
	scalar := func(name string, element onnxpb.DataType) *onnxpb.ValueInfo {
		return &onnxpb.ValueInfo{Name: &name, Type: tensorType(int32(element), nil)}
	}
	body := &checks{guarding: c.guarding, need: c.need}
	turn, proceed, sum := rank+".turn", rank+".proceed", rank+".sum"
	zero := body.op("Add", sum, body.equal(body.rankOf(body.op("SequenceAt", sequence, turn)), rank))
	next := body.op("Identity", proceed)
	checked := c.op("Loop", c.op("SequenceLength", sequence), "", c.number(0))
	c.nodes[len(c.nodes)-1].Attribute = []*onnxpb.Attribute{{Name: new("body"), Type: onnxpb.Attribute_GRAPH.Enum(), G: &onnxpb.Graph{
		Name: &checked, Node: body.nodes,
		Input:  []*onnxpb.ValueInfo{scalar(turn, onnxpb.DataType_INT64), scalar(proceed, onnxpb.DataType_BOOL), scalar(sum, onnxpb.DataType_INT64)},
		Output: []*onnxpb.ValueInfo{scalar(next, onnxpb.DataType_BOOL), scalar(zero, onnxpb.DataType_INT64)},
	}}}
	c.node.Input[0] = c.op("SequenceErase", c.op("SequenceInsert", sequence, c.op("SequenceAt", sequence, checked)))
}

func (c *checks) filled(inputs ...int) {
	for _, input := range inputs {
		c.require(input, swaysSizes, "have at least one element", func(x string) string { return c.divideBy(c.op("Size", x)) })
	}
}

// filledFrom lets the axes before this one be empty.
func (c *checks) filledFrom(input, axis int) {
	c.require(input, swaysSizes, fmt.Sprintf("have no empty axis from axis %d on", axis), func(x string) string {
		flat := c.with(c.op("Flatten", x), "axis", int64(axis))
		return c.divideBy(c.op("Gather", c.op("Shape", flat), c.number(1)))
	})
}

// filledUnlessZero lets an input be empty if the input count asks for none of it.
func (c *checks) filledUnlessZero(input, count int) {
	if c.input(count) == "" {
		c.filled(input)
		return
	}
	c.require(input, swaysSizes, "have at least one element, unless none is asked for", func(x string) string {
		oneIfNone := c.op("Div", c.number(1), c.op("Add", c.scalar(c.input(count)), c.number(1)))
		return c.divideBy(c.op("Add", c.op("Size", x), oneIfNone))
	})
}

// longerThanOne is about the axis that another input names, or else the usual one.
func (c *checks) longerThanOne(input, axisInput, usual int) {
	c.require(input, swaysSizes, "have at least two values along its axis", func(x string) string {
		axis := c.number(usual)
		if named := c.input(axisInput); named != "" {
			axis = c.scalar(named)
		}
		return c.divideBy(c.op("Div", c.op("Gather", c.op("Shape", x), axis), c.number(2)))
	})
}

func (c *checks) notZero(inputs ...int) {
	for _, input := range inputs {
		c.require(input, swaysSizes, "be one number other than 0", func(x string) string { return c.divideBy(c.scalar(x)) })
	}
}

// oneForEachAxis keeps a list from being longer than the rank of another input.
func (c *checks) oneForEachAxis(list, of int) {
	need := "have at most one value for each axis"
	zero := func(x string) string {
		return c.indexBy(c.op("Div", c.op("Size", x), c.op("Add", c.rankOf(c.input(of)), c.number(1))))
	}
	if c.input(list) != "" && (c.sways[c.input(list)] != swaysNothing || c.sways[c.input(of)] == swaysRank) {
		c.add(list, need, zero)
	}
}

// finish makes the operator wait for its checks: one input is reshaped, without
// a copy, to its own shape plus their zeros.
func (c *checks) finish() []*onnxpb.Node {
	if c.zeros != nil {
		shape := c.op("Shape", c.input(c.gate))
		for _, zero := range c.zeros {
			shape = c.op("Add", shape, zero)
		}
		c.node.Input[c.gate] = c.op("Reshape", c.input(c.gate), shape)
	}
	return c.nodes
}

// divideBy fails on 0.
func (c *checks) divideBy(n string) string { return c.op("Div", c.number(0), n) }

// indexBy fails above 0.
func (c *checks) indexBy(n string) string {
	return c.op("Gather", c.constant([]int64{1}, 0), n)
}

func (c *checks) equal(a, b string) string {
	difference := c.op("Sub", a, b)
	return c.indexBy(c.op("Mul", difference, difference))
}

func (c *checks) rankOf(x string) string { return c.op("Size", c.op("Shape", x)) }

func (c *checks) scalar(x string) string {
	return c.op("Reshape", c.with(c.op("Cast", x), "to", int64(onnxpb.DataType_INT64)), c.constant([]int64{0}))
}

func (c *checks) number(n int) string { return c.constant(nil, int64(n)) }

func (c *checks) constant(dims []int64, values ...int64) string {
	output := c.op("Constant")
	value := &onnxpb.Tensor{Dims: dims, DataType: new(int32(onnxpb.DataType_INT64)), Int64Data: values}
	c.nodes[len(c.nodes)-1].Attribute = []*onnxpb.Attribute{{Name: new("value"), Type: onnxpb.Attribute_TENSOR.Enum(), T: value}}
	return output
}

// with gives the last node an attribute.
func (c *checks) with(output, name string, value int64) string {
	c.nodes[len(c.nodes)-1].Attribute = []*onnxpb.Attribute{{Name: &name, Type: onnxpb.Attribute_INT.Enum(), I: &value}}
	return output
}

// op names the node for the need, since ONNX Runtime's error has the name of the node that failed.
func (c *checks) op(operator string, inputs ...string) string {
	c.added++
	output := fmt.Sprint("ortserve.guard.", c.added)
	name := fmt.Sprintf("guard %d: %s", c.added, c.need)
	c.nodes = append(c.nodes, &onnxpb.Node{Name: &name, OpType: &operator, Input: inputs, Output: []string{output}})
	return output
}
