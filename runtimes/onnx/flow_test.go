package onnx

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/onnx/internal/rowflow"
	v2 "github.com/ortserve/ortserve/v2"
)

// randomGraph chains operators with random axes. Every tensor in it has three.
type randomGraph struct {
	*rand.Rand
	graph onnxpb.Graph
}

func (g *randomGraph) node(operator string, attributes map[string]int64, inputs ...string) string {
	node := &onnxpb.Node{OpType: &operator, Input: inputs, Output: []string{fmt.Sprint("t", len(g.graph.Node))}}
	for name, value := range attributes {
		node.Attribute = append(node.Attribute, &onnxpb.Attribute{Name: &name, I: &value, Type: onnxpb.Attribute_INT.Enum()})
	}
	g.graph.Node = append(g.graph.Node, node)
	return node.Output[0]
}

// withList gives the last node a list of integers.
func (g *randomGraph) withList(output, name string, numbers ...int64) string {
	node := g.graph.Node[len(g.graph.Node)-1]
	node.Attribute = append(node.Attribute, &onnxpb.Attribute{Name: &name, Ints: numbers, Type: onnxpb.Attribute_INTS.Enum()})
	return output
}

func (g *randomGraph) list(numbers ...int64) string {
	return g.withList(g.node("Constant", nil), "value_ints", numbers...)
}

func (g *randomGraph) grow(x, other string) string {
	at, order := g.Int64N(3), g.Perm(3)
	axis := map[string]int64{"axis": at}
	shuffled := func(numbers ...int64) []int64 {
		return []int64{numbers[order[0]], numbers[order[1]], numbers[order[2]]}
	}
	transposed := func() string { return g.withList(g.node("Transpose", nil, x), "perm", shuffled(0, 1, 2)...) }
	choices := []func() string{
		transposed, transposed, transposed,
		func() string { return g.node("Softmax", axis, x) },
		func() string { return g.node("LpNormalization", axis, x) },
		func() string { return g.node("ReduceMax", nil, x, g.list(at)) },
		func() string { return g.node("CumSum", nil, x, g.list(at)) },
		func() string { return g.node("Trilu", nil, x) },
		func() string { return g.node("Sub", nil, x, other) },
		func() string { return g.node("MatMul", nil, x, other) },
		func() string { return g.node("Concat", axis, x, other) },
		func() string { return g.node("Gather", axis, x, g.list(1, 0)) },
		func() string { return g.node("Slice", nil, x, g.list(g.Int64N(2)), g.list(1<<40), g.list(at)) },
		func() string { return g.node("Pad", nil, x, g.list(1, g.Int64N(2)-1), "", g.list(at)) },
		func() string { return g.node("Tile", nil, x, g.list(shuffled(1, 1, 2)...)) },
		func() string { return g.node("Reshape", nil, x, g.list(shuffled(-1, 1+g.Int64N(2), 2*g.Int64N(3))...)) },
		func() string { return g.node("Reshape", nil, x, g.node("Shape", nil, other)) },
		func() string { return g.node("Expand", nil, x, g.node("Shape", nil, other)) },
		func() string { return g.node("Unsqueeze", nil, g.node("Flatten", axis, x), g.list(g.Int64N(3))) },
	}
	return choices[g.IntN(len(choices))]()
}

func randomModel(random *rand.Rand) (model *onnxpb.Model, output string) {
	g, tensors := &randomGraph{Rand: random}, []string{"x"}
	for range 2 + random.IntN(5) {
		output = g.grow(tensors[len(tensors)-1], tensors[random.IntN(len(tensors))])
		tensors = append(tensors, output)
	}
	const float = int32(onnxpb.DataType_FLOAT)
	g.graph.Name = new("g")
	g.graph.Input = []*onnxpb.ValueInfo{{Name: new("x"), Type: tensorType(float, []int64{-1, 2, 2})}}
	g.graph.Output = []*onnxpb.ValueInfo{{Name: &output, Type: tensorType(float, []int64{-1, -1, -1})}}
	return &onnxpb.Model{IrVersion: new(int64(10)), OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(21))}}, Graph: &g.graph}, output
}

// ONNX Runtime is the judge: what the graph alone lets pass must pass the trial too.
func TestNoRandomGraphThatIsLetThroughMixesRows(t *testing.T) {
	host, random, passed := orttest.Host(t), rand.New(rand.NewPCG(5, 6)), 0
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	for range 2000 {
		model, output := randomModel(random)
		if rowflow.Follow(model, rowflow.Options{Inputs: map[string][]int64{"x": {-1, 2, 2}}}).Obstacle(output) != nil {
			continue
		}
		data, err := proto.Marshal(model)
		require.NoError(t, err)
		session, err := ort.OpenBytes(data, ort.SessionOptions{})
		if err != nil {
			continue // Its shapes do not fit each other.
		}
		var members []*member
		for _, rows := range []int64{2, 1, 3} {
			x, err := variedElements(random, float64(rows))(v2.FP32, []int64{rows, 2, 2}, int(4*rows))
			require.NoError(t, err)
			x.Name = "x"
			members = append(members, &member{job: job{inputs: []v2.Tensor{x}, outputs: []string{output}, rows: rows}})
		}
		s := newScheduler(session.Run, batchPolicy{shared: true}, 1, 1, host.WithDefaults().Logger)
		if s.try(t.Context(), members) {
			passed++
		}
		require.NoError(t, session.Close())
		require.True(t, s.shares(), "%v", model.Graph.Node)
	}
	require.Greater(t, passed, 300)
}

// Each of these loops takes two passes, so following all of them would take 2⁴⁰.
func TestDeeplyNestedLoopsAreNotFollowed(t *testing.T) {
	body, output := &randomGraph{}, "x"
	for range 40 {
		inner := &body.graph
		inner.Input = []*onnxpb.ValueInfo{{Name: new("turn")}, {Name: new("go")}, {Name: new("state")}}
		inner.Output = []*onnxpb.ValueInfo{{Name: new("go")}, {Name: new("state")}, {Name: new(output)}}
		body = &randomGraph{}
		body.node("Loop", nil, "", "", body.list(1))
		loop := body.graph.Node[1]
		loop.Output, output = append(loop.Output, "stacked"), "stacked"
		loop.Attribute = []*onnxpb.Attribute{{Name: new("body"), G: inner}}
	}
	flow := rowflow.Follow(&onnxpb.Model{Graph: &body.graph}, rowflow.Options{Inputs: map[string][]int64{"x": {-1, 2}}})
	require.ErrorContains(t, flow.Obstacle(output), "is not known to keep the rows apart")
}
