package graph

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// chainKernels makes one node of each run of our own operators, as kernels/chain.c describes it.
func (b *Builder) chainKernels() {
	nodes := b.graph.Node
	lastUse := map[string]int{}
	for i, node := range nodes {
		for _, name := range node.Input {
			lastUse[name] = i
		}
	}
	for _, output := range b.graph.Output {
		lastUse[output.GetName()] = len(nodes)
	}
	b.graph.Node = nil
	for start := 0; start < len(nodes); {
		end := start
		for end < len(nodes) && nodes[end].GetDomain() == kernelDomain {
			end++
		}
		if end-start < 2 {
			b.graph.Node = append(b.graph.Node, nodes[start])
			start++
			continue
		}
		b.graph.Node = append(b.graph.Node, b.chain(nodes[start:end], func(name string) int { return lastUse[name] - start }))
		start = end
	}
}

// chain takes the step in which each value is last read.
func (b *Builder) chain(steps []*onnxpb.Node, lastUse func(name string) int) *onnxpb.Node {
	chain := &onnxpb.Node{Name: steps[0].Name, Domain: new(kernelDomain), OpType: new("Chain")}
	made := map[string]bool{"": true}
	for _, step := range steps {
		for _, name := range step.Input {
			if !made[name] {
				chain.Input, made[name] = append(chain.Input, name), true
			}
		}
		for _, name := range step.Output {
			if made[name] = true; name != "" && lastUse(name) >= len(steps) {
				chain.Output = append(chain.Output, name)
				b.declare(name, step)
			}
		}
	}

	numbers := map[string]int64{"": -1}
	for i, name := range slices.Concat(chain.Input, chain.Output) {
		numbers[name] = int64(i)
	}
	var buffers []string
	chain.Attribute = append(chain.Attribute, intAttribute("steps", len(steps)))
	for i, step := range steps {
		for _, name := range step.Output {
			if _, isNumbered := numbers[name]; isNumbered {
				continue
			}
			free := slices.IndexFunc(buffers, func(held string) bool { return lastUse(held) < i && !slices.Contains(step.Output, held) })
			if free < 0 {
				free, buffers = len(buffers), append(buffers, "")
			}
			buffers[free], numbers[name] = name, int64(len(chain.Input)+len(chain.Output)+free)
		}
		chain.Attribute = append(chain.Attribute, stepAttributes(strconv.Itoa(i)+".", step, numbers)...)
	}
	return chain
}

func stepAttributes(prefix string, step *onnxpb.Node, numbers map[string]int64) []*onnxpb.Attribute {
	numbered := func(name string, values []string) *onnxpb.Attribute {
		attribute := &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INTS.Enum()}
		for _, value := range values {
			attribute.Ints = append(attribute.Ints, numbers[value])
		}
		return attribute
	}
	attributes := append([]*onnxpb.Attribute{
		{Name: new("operator"), Type: onnxpb.Attribute_STRING.Enum(), S: []byte(step.GetOpType())},
		numbered("reads", step.Input), numbered("writes", step.Output),
	}, step.Attribute...)
	for i, attribute := range attributes {
		attributes[i] = proto.CloneOf(attribute)
		attributes[i].Name = new(prefix + attribute.GetName())
	}
	return attributes
}

// declare gives the type of a chain's output, which ONNX Runtime cannot work out.
func (b *Builder) declare(name string, step *onnxpb.Node) {
	if slices.ContainsFunc(b.graph.Output, func(output *onnxpb.ValueInfo) bool { return output.GetName() == name }) {
		return
	}
	element := onnxpb.DataType_FLOAT
	switch step.GetOpType() {
	case "Quantize":
		element = onnxpb.DataType_UINT8
	case "Likeliest":
		element = onnxpb.DataType_INT32
	case "Route":
		if name != step.Output[2] {
			element = onnxpb.DataType_INT32
		}
	}
	info := valueInfo(name, element, nil)
	info.Type.GetTensorType().Shape = nil
	b.graph.ValueInfo = append(b.graph.ValueInfo, info)
}
