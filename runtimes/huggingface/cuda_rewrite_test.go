package huggingface

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// typedGraph is a built graph, and the type that each value was built with.
type typedGraph struct {
	*onnxpb.Graph
	model *onnxpb.Model
	path  string
	types map[string]onnxpb.DataType
}

// readGraphs returns the main graph and then the source's, if there is one.
func readGraphs(t *testing.T, dir string) (graphs []*typedGraph) {
	for _, path := range []string{filepath.Join(dir, graph.ModelFile), filepath.Join(dir, graph.SourceDir, graph.ModelFile)} {
		data, err := os.ReadFile(path)
		if os.IsNotExist(err) && graphs != nil {
			break
		}
		require.NoError(t, err)
		g := &typedGraph{model: &onnxpb.Model{}, path: path, types: map[string]onnxpb.DataType{}}
		require.NoError(t, proto.Unmarshal(data, g.model))
		g.Graph = g.model.Graph
		g.inferTypes()
		graphs = append(graphs, g)
	}
	return graphs
}

func (g *typedGraph) inferTypes() {
	for _, input := range g.Input {
		g.types[input.GetName()] = onnxpb.DataType(input.Type.GetTensorType().GetElemType())
	}
	for _, constant := range g.Initializer {
		g.types[constant.GetName()] = onnxpb.DataType(constant.GetDataType())
	}
	for _, node := range g.Node {
		element := g.types[node.Input[0]]
		switch node.GetOpType() {
		case "Cast":
			element = onnxpb.DataType(node.Attribute[0].GetI())
		case "Shape":
			element = onnxpb.DataType_INT64
		case "Equal":
			element = onnxpb.DataType_BOOL
		case "Where":
			element = g.types[node.Input[1]]
		}
		for _, output := range node.Output {
			g.types[output] = element
		}
		if node.GetOpType() == "TopK" {
			g.types[node.Output[1]] = onnxpb.DataType_INT64
		}
		delete(g.types, "")
	}
}

// signatures spell each node as its operator, version and types.
func (g *typedGraph) signatures() (signatures []string) {
	spell := func(names []string) string {
		var types []string
		for _, name := range names {
			types = append(types, strings.NewReplacer("UNDEFINED", "-").Replace(g.types[name].String()))
		}
		return strings.ToLower(strings.Join(types, ","))
	}
	for _, node := range g.Node {
		set := slices.IndexFunc(g.model.OpsetImport, func(set *onnxpb.OperatorSet) bool { return set.GetDomain() == node.GetDomain() })
		signatures = append(signatures, fmt.Sprintf("%s@%d(%s) %s", node.GetOpType(), g.model.OpsetImport[set].GetVersion(), spell(node.Input), spell(node.Output)))
	}
	return signatures
}

func isHalf(element onnxpb.DataType) bool {
	return element == onnxpb.DataType_FLOAT16 || element == onnxpb.DataType_BFLOAT16
}

func (g *typedGraph) isOutput(name string) bool {
	return slices.ContainsFunc(g.Output, func(output *onnxpb.ValueInfo) bool { return output.GetName() == name })
}

// add appends a node, with at most one integer attribute, and returns its output.
func (g *typedGraph) add(op, output string, inputs []string, attribute string, value int) string {
	node := &onnxpb.Node{OpType: &op, Input: inputs, Output: []string{output}}
	if attribute != "" {
		node.Attribute = []*onnxpb.Attribute{{Name: &attribute, Type: onnxpb.Attribute_INT.Enum(), I: new(int64(value))}}
	}
	g.Node = append(g.Node, node)
	return output
}

func (g *typedGraph) cast(from, to string, element onnxpb.DataType) string {
	return g.add("Cast", to, []string{from}, "to", int(element))
}

func (g *typedGraph) vectorOf(name string, value int) string {
	g.Initializer = append(g.Initializer, &onnxpb.Tensor{
		Name: &name, DataType: new(int32(onnxpb.DataType_INT64)), Dims: []int64{1}, RawData: binary.LittleEndian.AppendUint64(nil, uint64(value)),
	})
	return name
}

// widen makes the graph fp32 throughout. With round, each value that was built
// in a half type passes through that type, as it does between a GPU's kernels:
// the CPU provider would otherwise keep a chain of them in fp32.
func (g *typedGraph) widen(round bool) {
	const float = onnxpb.DataType_FLOAT
	for _, value := range slices.Concat(g.Input, g.Output) {
		if isHalf(g.types[value.GetName()]) {
			value.Type.GetTensorType().ElemType = new(int32(float))
		}
	}
	nodes := g.Node
	g.Node = nil
	for _, constant := range g.Initializer {
		if name := constant.GetName(); isHalf(g.types[name]) {
			constant.Name = new(name + ".stored")
			g.cast(constant.GetName(), name, float)
		}
	}
	for _, node := range nodes {
		if node.GetOpType() == "PackedMultiHeadAttention" {
			g.useOurSequenceAttention(node)
		}
		g.Node = append(g.Node, node)
		if node.GetOpType() == "PagedAttention" {
			useOurAttention(node)
		}
		if node.GetOpType() == "Cast" && isHalf(g.types[node.Output[0]]) {
			node.Attribute[0].I = new(int64(float))
		}
		for i, name := range node.Output {
			if round && isHalf(g.types[name]) && !g.isOutput(name) {
				node.Output[i] = name + ".exact"
				// Without a node between them, the optimizer may drop the two casts.
				rounded := g.cast(node.Output[i], name+".rounded", g.types[name])
				g.cast(g.add("Reshape", name+".kept", []string{rounded, g.add("Shape", name+".shape", node.Output[i:i+1], "", 0)}, "allowzero", 1), name, float)
			}
		}
	}
}

// useOurAttention turns CUDA's PagedAttention into the CPU's, whose first ten inputs
// are the same. An attribute that it does not know gets no name, which fails the load.
func useOurAttention(node *onnxpb.Node) {
	const cos, shared = 8, 10
	node.Domain, node.Input = new("ortserve"), node.Input[:shared]
	if isBorrower := len(node.Output) == 1; isBorrower { // Ours does not store the same keys again.
		node.Input[1], node.Input[2] = "", ""
	}
	attributes, rotates := node.Attribute, false
	node.Attribute = []*onnxpb.Attribute{{Name: new("causal"), Type: onnxpb.Attribute_INT.Enum(), I: new(int64(1))}}
	for _, attribute := range attributes {
		switch name := attribute.GetName(); name {
		case "do_rotary":
			rotates = attribute.GetI() == 1
		case "kv_num_heads": // Ours takes it from the cache's shape.
		default:
			attribute.Name = new(map[string]string{"num_heads": "heads", "local_window_size": "window", "scale": "scale"}[name])
			node.Attribute = append(node.Attribute, attribute)
		}
	}
	if !rotates {
		node.Input = node.Input[:cos]
	}
}

// useOurSequenceAttention turns CUDA's PackedMultiHeadAttention into the CPU's, which takes lengths and not starts.
func (g *typedGraph) useOurSequenceAttention(node *onnxpb.Node) {
	const startsInput, biasInput = 5, 6
	name, starts := node.GetName(), node.Input[startsInput]
	slice := func(part string, first, end int) string {
		return g.add("Slice", name+part, []string{starts, g.vectorOf(name+part+".first", first), g.vectorOf(name+part+".end", end)}, "", 0)
	}
	lengths := g.add("Sub", name+".lengths", []string{slice(".ends", 1, math.MaxInt32), slice(".starts", 0, -1)}, "", 0)
	node.Domain, node.OpType, node.Input = new("ortserve"), new("SequenceAttention"), slices.Concat(node.Input[:3], []string{lengths}, node.Input[biasInput:])
	node.Attribute[0].Name = new("heads")
}

const peaksOutput = "peaks"

// exposePeaks adds an output with the largest magnitude of each value that it
// returns the name of. Where the graph has rows of results, each row is that too.
func (g *typedGraph) exposePeaks() (names []string) {
	var peaks []string
	for _, node := range slices.Clone(g.Node) {
		for _, name := range node.Output {
			// The cache holds more than its tokens, and they were seen on their way in.
			isCache := strings.HasPrefix(name, "present.")
			if element := g.types[name]; (isHalf(element) || element == onnxpb.DataType_FLOAT) && !isCache {
				peak := g.add("ReduceMax", name+".peak", []string{g.add("Abs", name+".abs", []string{name}, "", 0)}, "keepdims", 0)
				names, peaks = append(names, name), append(peaks, g.add("Reshape", name+".row", []string{peak, g.vectorOf(name+".one", 1)}, "", 0))
			}
		}
	}
	anyShape := &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: &onnxpb.Type_Tensor{ElemType: new(int32(onnxpb.DataType_FLOAT))}}}
	g.add("Concat", peaksOutput, peaks, "axis", 0)
	g.Output = append(g.Output, &onnxpb.ValueInfo{Name: new(peaksOutput), Type: anyShape})
	for _, output := range g.Output {
		if name := output.GetName(); name == graph.OutputLogits || name == graph.OutputRows {
			g.rename(name, name+".real")
			rows := g.add("Shape", name+".rows", []string{name + ".real"}, "end", 1)
			shape := g.add("Concat", name+".grid", []string{rows, g.vectorOf(name+".width", len(names))}, "axis", 0)
			g.add("Expand", name, []string{peaksOutput, shape}, "", 0)
			output.Type = anyShape
		}
	}
	return names
}

func (g *typedGraph) rename(from, to string) {
	for _, node := range g.Node {
		for _, names := range [][]string{node.Input, node.Output} {
			if i := slices.Index(names, from); i >= 0 {
				names[i] = to
			}
		}
	}
}

func (g *typedGraph) save(t *testing.T) {
	data, err := proto.Marshal(g.model)
	require.NoError(t, err)
	require.NoError(t, os.Remove(g.path))
	require.NoError(t, os.WriteFile(g.path, data, 0o644))
}
