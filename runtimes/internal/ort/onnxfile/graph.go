// Package onnxfile takes a user's ONNX file to a session: it checks the graph,
// confines its external data to the model's files and keeps a private copy.
package onnxfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Graph is an ONNX file on its way to a session. ONNX Runtime is given the
// bytes that were checked here, never the path, which could change meanwhile.
type Graph struct {
	Model *onnxpb.Model
	// Size is the graph file's, without external data.
	Size  int64
	name  string
	files runtimes.Files
	// serialized is nil once Model has been edited.
	serialized []byte
	external   []externalFile
}

// Size is that of a graph file, which it does not fetch.
func Size(ctx context.Context, files runtimes.Files, name string) (int64, error) {
	info, err := files.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("%s has no file %q: %w", files, name, fs.ErrNotExist)
	case err == nil && info.Size > math.MaxInt32:
		return 0, fmt.Errorf("%s is over the 2 GiB that a graph file can hold; export it with external data", name)
	}
	return info.Size, err
}

// Read parses a graph and checks where it keeps its weights, without fetching them.
func Read(ctx context.Context, files runtimes.Files, name string) (*Graph, error) {
	path, err := files.Fetch(ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(ctx, files, name, data)
}

func parse(ctx context.Context, files runtimes.Files, name string, data []byte) (*Graph, error) {
	g := &Graph{name: name, files: files, Model: &onnxpb.Model{}, Size: int64(len(data)), serialized: data}
	const fix = "copy, download or export it again"
	switch err := proto.Unmarshal(data, g.Model); {
	case len(data) == 0:
		return nil, fmt.Errorf("%s is empty; %s", name, fix)
	case err != nil:
		return nil, fmt.Errorf("%s (%d bytes) is cut off, corrupt or not an ONNX file; %s", name, len(data), fix)
	case g.Model.Graph == nil || len(g.Model.OpsetImport) == 0:
		return nil, fmt.Errorf("%s (%d bytes) lacks a graph or its operator sets, so it is cut off or not an ONNX model; %s", name, len(data), fix)
	}
	if err := g.resolveExternal(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// Edited must follow any change to g.Model.
func (g *Graph) Edited() { g.serialized = nil }

func (g *Graph) bytes() ([]byte, error) {
	if g.serialized != nil {
		return g.serialized, nil
	}
	return proto.Marshal(g.Model)
}

// Open makes the session, and is the last use of g.Model. weights is what
// [Graph.KeepExternal] gave, and must outlive the session.
func (g *Graph) Open(weights *store.Entry, options ort.SessionOptions, logger *slog.Logger) (*ort.Session, error) {
	// Left to guess, ONNX Runtime takes some bytes for its own format, which was not checked here.
	config := map[string]string{"session.load_model_format": "ONNX"}
	maps.Copy(config, options.Config)
	options.Config = config
	if weights != nil {
		options.Config["session.model_external_initializers_file_folder_path"] = weights.Dir
	}
	data, err := g.bytes()
	if err != nil {
		return nil, err
	}
	g.Model = nil
	session, err := ort.OpenBytes(data, options)
	if err != nil && strings.Contains(err.Error(), "Failed to construct locale with name:"+defaultLocale) {
		logger.Info("locale not installed; using one that changes case the same way", "missing", defaultLocale, "using", portableLocale)
		if data, err = withPortableLocale(data); err == nil {
			session, err = ort.OpenBytes(data, options)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ONNX Runtime cannot load %s: %s; if onnx.checker finds the file whole, export it with operators and versions that ONNX Runtime has",
			g.name, ort.Message(err))
	}
	if options.Device.CUDA {
		reportPlacement(session, logger.With("graph", g.name, "device", options.Device.String()))
	}
	return session, nil
}

// reportPlacement refuses nothing: a user's graph may need operators that CUDA lacks.
func reportPlacement(session *ort.Session, logger *slog.Logger) {
	switch onCPU, err := session.OnCPU(); {
	case err != nil:
		logger.Warn("cannot tell which operators run on the CPU", "error", err)
	case onCPU.Multiplies():
		logger.Warn("attention, matrix products or convolutions run on the CPU, since CUDA has no kernel for their types; export the model in fp16 or fp32",
			"on_cpu", onCPU.String())
	case len(onCPU) > 0:
		logger.Info("some operators run on the CPU, as those on shapes always do", "on_cpu", onCPU.String())
	}
}

// Write puts the model in dir under this name. The graph comes last, so that a folder that has one is whole.
func (g *Graph) Write(ctx context.Context, dir, name string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := g.copyExternal(ctx, dir); err != nil {
		return err
	}
	data, err := g.bytes()
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, name), func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}
