// Package onnxfile parses and checks a user's ONNX file, and confines its
// external data to the model's files.
package onnxfile

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Graph is an ONNX file on its way to a session. ONNX Runtime is given the
// bytes that were checked here, never the path, which could change meanwhile.
type Graph struct {
	Model *onnxpb.Model
	// Size is the graph file's, without external data.
	Size int64
	// Name is the graph's among the model's files.
	Name     string
	External []ExternalFile
	// DataDir holds the external files, each under its [CopyName]. It must outlive the session.
	DataDir string
	// serialized is nil once Model has been edited.
	serialized []byte
}

// Parse checks a graph, and where it says that its weights are.
func Parse(name string, data []byte) (*Graph, error) {
	g := &Graph{Name: name, Model: &onnxpb.Model{}, Size: int64(len(data)), serialized: data}
	const fix = "copy, download or export it again"
	switch err := proto.Unmarshal(data, g.Model); {
	case len(data) == 0:
		return nil, fmt.Errorf("%s is empty; %s", name, fix)
	case err != nil:
		return nil, fmt.Errorf("%s (%d bytes) is cut off, corrupt or not an ONNX file; %s", name, len(data), fix)
	case g.Model.Graph == nil || len(g.Model.OpsetImport) == 0:
		return nil, fmt.Errorf("%s (%d bytes) lacks a graph or its operator sets, so it is cut off or not an ONNX model; %s", name, len(data), fix)
	}
	if err := g.resolveExternal(); err != nil {
		return nil, err
	}
	return g, nil
}

// Edited must follow any change to g.Model.
func (g *Graph) Edited() { g.serialized = nil }

// Bytes is the graph as ONNX Runtime is to read it.
func (g *Graph) Bytes() ([]byte, error) {
	if g.serialized != nil {
		return g.serialized, nil
	}
	return proto.Marshal(g.Model)
}
