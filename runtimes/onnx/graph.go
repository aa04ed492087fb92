package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/imported"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

const defaultGraphName = "model.onnx"

// graph is a checked ONNX file, from which a model takes its signature and policy.
type graph struct{ *imported.File }

// findGraph picks the model's graph among its files.
func findGraph(ctx context.Context, spec runtimes.Spec, setting string) (name string, size int64, err error) {
	if name = cmp.Or(setting, spec.File); name == "" {
		names, err := spec.Files.List(ctx)
		if err != nil {
			return "", 0, err
		}
		if name, err = chooseGraph(names); err != nil {
			return "", 0, fmt.Errorf("%s %w", spec.Files, err)
		}
	}
	size, err = imported.Size(ctx, spec.Files, name)
	return name, size, err
}

func chooseGraph(names []string) (string, error) {
	graphs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isGraphFile(name) })
	// Triton's folder form comes second, and the Hub's usual place third.
	for _, usual := range []string{defaultGraphName, "model.onnx/model.onnx", "onnx/model.onnx"} {
		if slices.Contains(graphs, usual) {
			return usual, nil
		}
	}
	switch len(graphs) {
	case 0:
		return "", errors.New("has no .onnx file")
	case 1:
		return graphs[0], nil
	default:
		return "", fmt.Errorf("has several graphs, %q; name one with parameters.uri or parameters.extra.file in model-settings.json", graphs)
	}
}

func readGraph(ctx context.Context, files runtimes.Files, name string) (*graph, error) {
	file, err := imported.Read(ctx, files, name)
	return &graph{file}, err
}

// readSmallFile is nil for a file that is not there.
func readSmallFile(ctx context.Context, files runtimes.Files, name string) ([]byte, error) {
	const maxBytes = 16 << 20
	info, err := files.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Size > maxBytes:
		return nil, fmt.Errorf("%s is over %d MiB, which is too large for a description of a model", name, maxBytes>>20)
	}
	local, err := files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(local)
}

// heavyOperators do much work on few weights.
var heavyOperators = []string{
	"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv", "DeformConv",
	"LSTM", "GRU", "RNN", "DynamicQuantizeLSTM", "Attention", "MultiHeadAttention",
}

// threads gives a pool only to a graph whose runs outlast the waking of one.
// The others run on their callers' threads, several at once. So does a graph
// that takes text, since nothing can stop a pool's threads from copying it.
func (g *graph) threads(hostThreads int, device ort.Device) int {
	const heavyBytes = 8 << 20
	if !device.CUDA && !g.takesText() && (g.Size+g.ExternalBytes() >= heavyBytes || g.Uses(heavyOperators...)) {
		return hostThreads
	}
	return 1
}

func (g *graph) takesText() bool {
	return slices.ContainsFunc(g.Model.Graph.Input, func(input *onnxpb.ValueInfo) bool {
		kind := cmp.Or(input.GetType().GetOptionalType().GetElemType(), input.GetType())
		return kind.GetTensorType().GetElemType() == int32(onnxpb.DataType_STRING)
	})
}
