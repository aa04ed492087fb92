package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

const defaultGraphName = "model.onnx"

// graph is an ONNX file on its way to a session. ONNX Runtime is given the
// bytes that were checked here, never the path, which could change meanwhile.
type graph struct {
	name  string
	files runtimes.Files
	model *onnxpb.Model
	size  int64
	// serialized is nil once model has been edited.
	serialized []byte
	external   []externalFile
}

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
	info, err := spec.Files.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", 0, fmt.Errorf("%s has no file %q: %w", spec.Files, name, fs.ErrNotExist)
	case err != nil:
		return "", 0, err
	case info.Size > math.MaxInt32:
		return "", 0, fmt.Errorf("%s is over the 2 GiB that a graph file can hold; export it with external data", name)
	}
	return name, info.Size, nil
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
	path, err := files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	g := &graph{name: name, files: files, model: &onnxpb.Model{}, size: int64(len(data)), serialized: data}
	const fix = "copy, download or export it again"
	switch err := proto.Unmarshal(data, g.model); {
	case len(data) == 0:
		return nil, fmt.Errorf("%s is empty; %s", name, fix)
	case err != nil:
		return nil, fmt.Errorf("%s (%d bytes) is cut off, corrupt or not an ONNX file; %s", name, len(data), fix)
	case g.model.Graph == nil || len(g.model.OpsetImport) == 0:
		return nil, fmt.Errorf("%s (%d bytes) lacks a graph or its operator sets, so it is cut off or not an ONNX model; %s", name, len(data), fix)
	}
	if err := g.resolveExternal(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *graph) bytes() ([]byte, error) {
	if g.serialized != nil {
		return g.serialized, nil
	}
	return proto.Marshal(g.model)
}

// open makes the session. It is the last use of g.model.
func (g *graph) open(options ort.SessionOptions, logger *slog.Logger) (*ort.Session, error) {
	data, err := g.bytes()
	if err != nil {
		return nil, err
	}
	g.model = nil
	session, err := ort.OpenBytes(data, options)
	if err != nil && strings.Contains(err.Error(), "Failed to construct locale with name:"+defaultLocale) {
		logger.Info("locale not installed; using one that changes case the same way", "missing", defaultLocale, "using", portableLocale)
		if data, err = withPortableLocale(data); err == nil {
			session, err = ort.OpenBytes(data, options)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ONNX Runtime cannot load %s: %s; if onnx.checker finds the file whole, export it with operators and versions that ONNX Runtime has",
			g.name, nativeMessage(err))
	}
	return session, nil
}

// heavyOperators do much work on few weights.
var heavyOperators = []string{
	"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv", "DeformConv",
	"LSTM", "GRU", "RNN", "DynamicQuantizeLSTM", "Attention", "MultiHeadAttention",
}

// threads gives a pool only to a graph whose runs outlast the waking of one.
// The others run on their callers' threads, several at once.
func (g *graph) threads(hostThreads int, device ort.Device) int {
	const heavyBytes = 8 << 20
	if !device.CUDA && (g.size+g.externalBytes() >= heavyBytes || g.findOperator(heavyOperators...) != "") {
		return hostThreads
	}
	return 1
}

// findOperator returns one of the operators that the model uses, or "".
func (g *graph) findOperator(operators ...string) string {
	for _, node := range gather(g.model).nodes {
		if slices.Contains(operators, node.GetOpType()) {
			return node.GetOpType()
		}
	}
	return ""
}

// parts are a model's nodes and tensors, wherever they are nested.
type parts struct {
	nodes   []*onnxpb.Node
	tensors []*onnxpb.Tensor
}

func gather(model *onnxpb.Model) *parts {
	p := &parts{}
	p.addGraph(model.Graph)
	for _, function := range model.Functions {
		p.addNodes(function.Node)
		p.addAttributes(function.AttributeProto)
	}
	p.tensors = slices.DeleteFunc(p.tensors, func(t *onnxpb.Tensor) bool { return t == nil })
	return p
}

func (p *parts) addGraph(g *onnxpb.Graph) {
	p.tensors = append(p.tensors, g.GetInitializer()...)
	p.addSparse(g.GetSparseInitializer()...)
	p.addNodes(g.GetNode())
}

func (p *parts) addNodes(nodes []*onnxpb.Node) {
	p.nodes = append(p.nodes, nodes...)
	for _, node := range nodes {
		p.addAttributes(node.Attribute)
	}
}

func (p *parts) addAttributes(attributes []*onnxpb.Attribute) {
	for _, attribute := range attributes {
		p.tensors = append(append(p.tensors, attribute.T), attribute.Tensors...)
		p.addSparse(attribute.SparseTensor)
		p.addSparse(attribute.SparseTensors...)
		p.addGraph(attribute.G)
		for _, subgraph := range attribute.Graphs {
			p.addGraph(subgraph)
		}
	}
}

func (p *parts) addSparse(tensors ...*onnxpb.SparseTensor) {
	for _, sparse := range tensors {
		p.tensors = append(p.tensors, sparse.GetValues(), sparse.GetIndices())
	}
}
