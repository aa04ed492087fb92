package encoder

import (
	"context"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// The inputs that Optimum and transformers.js give an encoder, each [sequences, longest].
const (
	exportTokens = "input_ids"
	exportMask   = "attention_mask"
	exportTypes  = "token_type_ids"
)

// ExportLayout says how to read a graph that another tool exported.
type ExportLayout struct {
	// Outputs are joined token by token. Each lists the names that it may have.
	Outputs [][]string
	// PerSequence says that an output has one row for each sequence.
	PerSequence bool
	// Width is the size of a row, and Mean averages each sequence's wanted ones.
	Width   int
	Mean    bool
	Padding int32
}

// Export is the [Model] of an exported graph, which takes padded sequences and
// returns a row for every token.
type Export struct {
	model   runtimes.Model
	layout  ExportLayout
	inputs  []string
	outputs []v2.RequestedOutput
}

// NewExport fails unless the model has an encoder's inputs and the layout's outputs.
func NewExport(model runtimes.Model, layout ExportLayout) (*Export, error) {
	info := model.Info()
	e := &Export{model: model, layout: layout, inputs: namesOf(info.Inputs)}
	for _, name := range e.inputs {
		if name != exportTokens && name != exportMask && name != exportTypes {
			return nil, fmt.Errorf("it has the input %q, but an encoder takes only %s, %s and %s", name, exportTokens, exportMask, exportTypes)
		}
	}
	if !slices.Contains(e.inputs, exportTokens) || !slices.Contains(e.inputs, exportMask) {
		return nil, fmt.Errorf("it has the inputs %q, but an encoder needs %s and %s", e.inputs, exportTokens, exportMask)
	}
	outputs := namesOf(info.Outputs)
	for _, names := range layout.Outputs {
		i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(outputs, name) })
		if i < 0 {
			return nil, fmt.Errorf("it has the outputs %q, but the task needs %s; export the model for this task", outputs, names[0])
		}
		e.outputs = append(e.outputs, v2.RequestedOutput{Name: names[i]})
	}
	return e, nil
}

func namesOf(tensors []v2.TensorMetadata) (names []string) {
	for _, tensor := range tensors {
		names = append(names, tensor.Name)
	}
	return names
}

// Run implements [Model].
func (e *Export) Run(ctx context.Context, batch []Sequence) ([][]float32, error) {
	longest, _ := measure(batch)
	reply, err := e.model.Infer(ctx, &v2.InferRequest{Inputs: e.pad(batch, longest), Outputs: e.outputs})
	if err != nil {
		return nil, err
	}
	if e.layout.PerSequence {
		longest = 1
	}
	share := e.layout.Width / len(reply.Outputs)
	outputs := make([][]float32, len(reply.Outputs))
	for i, tensor := range reply.Outputs {
		if outputs[i], err = v2.Values[float32](tensor); err != nil {
			return nil, fmt.Errorf("%w; export the model with FP32 outputs", err)
		}
		if len(outputs[i]) != len(batch)*longest*share {
			return nil, fmt.Errorf("output %q has shape %v, but config.json implies rows of %d", tensor.Name, tensor.Shape, share)
		}
	}

	results := make([][]float32, len(batch))
	for n, s := range batch {
		if e.layout.PerSequence {
			s.Wanted = []int32{0}
		}
		rows := make([]float32, 0, s.Rows()*e.layout.Width)
		for row := range s.Rows() {
			for _, values := range outputs {
				rows = append(rows, values[(n*longest+int(s.position(row)))*share:][:share]...)
			}
		}
		if results[n] = rows; e.layout.Mean {
			results[n] = mean(rows, e.layout.Width)
		}
	}
	return results, nil
}

func (e *Export) pad(batch []Sequence, longest int) []v2.Tensor {
	size := len(batch) * longest
	padded := map[string][]int64{
		exportTokens: slices.Repeat([]int64{int64(e.layout.Padding)}, size),
		exportMask:   make([]int64, size),
		exportTypes:  make([]int64, size),
	}
	tokens, mask, types := padded[exportTokens], padded[exportMask], padded[exportTypes]
	for n, s := range batch {
		for i, id := range s.IDs {
			at := n*longest + i
			tokens[at], mask[at], types[at] = int64(id), 1, int64(s.Types[i])
		}
	}
	tensors := make([]v2.Tensor, len(e.inputs))
	for i, name := range e.inputs {
		tensors[i] = v2.NewTensor(name, []int64{int64(len(batch)), int64(longest)}, padded[name])
	}
	return tensors
}

func mean(rows []float32, width int) []float32 {
	means, share := make([]float32, width), float32(width)/float32(len(rows))
	for row := range slices.Chunk(rows, width) {
		for i, value := range row {
			means[i] += value * share
		}
	}
	return means
}
