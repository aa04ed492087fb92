package exported

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	inputSourceStates = "encoder_hidden_states"
	inputUseCache     = "use_cache_branch"
	outputLogits      = "logits"
	outputStates      = "last_hidden_state"
)

// step is what one run of one sequence reads.
type step struct {
	tokens []int32
	// cached counts the tokens before these, and source those that were encoded.
	cached, source int
}

// integerInputs gives the values of each input that is not a cache.
var integerInputs = map[string]func(step) []int32{
	"input_ids":              func(s step) []int32 { return s.tokens },
	"attention_mask":         step.mask,
	"decoder_attention_mask": step.mask,
	"encoder_attention_mask": func(s step) []int32 { return slices.Repeat([]int32{1}, s.source) },
	"position_ids":           step.positions,
	"cache_position":         step.positions,
	"num_logits_to_keep":     step.length,
	"logits_to_keep":         step.length,
}

func (s step) mask() []int32 { return slices.Repeat([]int32{1}, s.cached+len(s.tokens)) }

func (s step) length() []int32 { return []int32{int32(len(s.tokens))} }

func (s step) positions() []int32 {
	positions := make([]int32, len(s.tokens))
	for i := range positions {
		positions[i] = int32(s.cached + i)
	}
	return positions
}

// Graph is one file of an export.
type Graph struct {
	// Session is the caller's to open and to close.
	Session *ort.Session
	name    string
	inputs  []input
	outputs []string
}

type input struct {
	name     string
	datatype v2.Datatype
	dims     []*onnxpb.Shape_Dimension
}

// Describe refuses a graph with an input that a text generator cannot fill.
func Describe(name string, model *onnxpb.Model) (*Graph, error) {
	g := &Graph{name: name}
	for _, declared := range model.Graph.Input {
		if slices.ContainsFunc(model.Graph.Initializer, func(t *onnxpb.Tensor) bool { return t.GetName() == declared.GetName() }) {
			continue
		}
		tensor := declared.GetType().GetTensorType()
		datatype := onnxpb.DataType(tensor.GetElemType()).Protocol()
		in := input{declared.GetName(), datatype, tensor.GetShape().GetDim()}
		isInteger := integerInputs[in.name] != nil && len(in.dims) <= 2 && (datatype == v2.Int64 || datatype == v2.Int32)
		if !isInteger && !in.isCache() && in.name != inputSourceStates && in.name != inputUseCache {
			return nil, fmt.Errorf("%s has the %s input %q, which a text generator does not fill; export the model with optimum-cli", name, datatype, in.name)
		}
		g.inputs = append(g.inputs, in)
	}
	for _, declared := range model.Graph.Output {
		g.outputs = append(g.outputs, declared.GetName())
	}
	return g, nil
}

func (g *Graph) has(name string) bool {
	return slices.ContainsFunc(g.inputs, func(in input) bool { return in.name == name })
}

func (in input) isCache() bool { return strings.HasPrefix(in.name, "past_") }

// isOfSource tells a cache that the first step fills once and for all.
func isOfSource(cache string) bool { return strings.Contains(cache, ".encoder.") }

// outputFor names the output that holds a cache's next value.
func (g *Graph) outputFor(cache string) (string, error) {
	names := []string{strings.Replace(cache, "past_key_values", "present", 1), strings.Replace(cache, "past", "present", 1)}
	for _, name := range names {
		if slices.Contains(g.outputs, name) {
			return name, nil
		}
	}
	return "", fmt.Errorf("%s has no output %q to fill the input %q; export the model for a task that ends in -with-past", g.name, names[0], cache)
}

// maxStateElements bounds a cache of fixed size, such as a convolution's.
const maxStateElements = 1 << 24

// empty is a cache's value before the first token.
func (in input) empty(heads int) (v2.Tensor, error) {
	shape, elements := make([]int64, len(in.dims)), int64(1)
	for axis, dim := range in.dims {
		switch name := dim.GetDimParam(); {
		case dim.GetDimValue() > 0:
			shape[axis] = dim.GetDimValue()
		case axis == 0 && strings.Contains(name, "heads"):
			shape[axis] = int64(max(heads, 1))
		case axis == 0:
			shape[axis] = 1
		case !strings.Contains(name, "seq") && !strings.Contains(name, "length"):
			return v2.Tensor{}, fmt.Errorf("input %q has the dimension %q, whose size is not known; export the model with optimum-cli", in.name, name)
		}
		if elements *= shape[axis]; shape[axis] > maxStateElements || elements > maxStateElements {
			return v2.Tensor{}, fmt.Errorf("input %q has a fixed size of over %d; export the model with a cache that grows", in.name, maxStateElements)
		}
	}
	return v2.Tensor{Datatype: in.datatype, Shape: shape, Data: make([]byte, int(elements)*in.datatype.Size())}, nil
}

func (in input) integers(values []int32) v2.Tensor {
	shape := []int64{1, int64(len(values))}[2-len(in.dims):]
	if in.datatype == v2.Int32 {
		return v2.NewTensor(in.name, shape, values)
	}
	wide := make([]int64, len(values))
	for i, value := range values {
		wide[i] = int64(value)
	}
	return v2.NewTensor(in.name, shape, wide)
}

// run takes the caches and the source's states from held.
func (g *Graph) run(s step, held map[string]v2.Tensor, outputs []string) ([]v2.Tensor, error) {
	inputs := make([]v2.Tensor, len(g.inputs))
	for i, in := range g.inputs {
		tensor, isHeld := held[in.name]
		switch {
		case isHeld:
			inputs[i] = tensor
			inputs[i].Name = in.name
		case in.name == inputUseCache:
			inputs[i] = v2.NewTensor(in.name, []int64{1}, []bool{s.cached > 0})
		case integerInputs[in.name] != nil:
			inputs[i] = in.integers(integerInputs[in.name](s))
		default:
			return nil, fmt.Errorf("%s needs the input %q, which no other graph of the export gives; check is_encoder_decoder in config.json", g.name, in.name)
		}
	}
	results, err := g.Session.Run(context.Background(), inputs, outputs)
	if errors.Is(err, ort.ErrDeviceFull) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("run %s: %s", g.name, ort.Message(err))
	}
	return results, nil
}
