package ort

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxfile"
)

// OpenFile loads a user's graph, and is the last use of its Model.
func OpenFile(g *onnxfile.Graph, options SessionOptions, logger *slog.Logger) (*Session, error) {
	// Left to guess, ONNX Runtime takes some bytes for its own format, which was not checked here.
	config := map[string]string{"session.load_model_format": "ONNX"}
	maps.Copy(config, options.Config)
	options.Config = config
	if g.DataDir != "" {
		options.Config["session.model_external_initializers_file_folder_path"] = g.DataDir
	}
	data, err := g.Bytes()
	if err != nil {
		return nil, err
	}
	g.Model = nil
	session, err := OpenBytes(data, options)
	if err != nil && strings.Contains(err.Error(), "Failed to construct locale with name:"+onnxfile.DefaultLocale) {
		logger.Info("locale not installed; using one that changes case the same way", "missing", onnxfile.DefaultLocale, "using", onnxfile.PortableLocale)
		if data, err = onnxfile.WithPortableLocale(data); err == nil {
			session, err = OpenBytes(data, options)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ONNX Runtime cannot load %s: %s; if onnx.checker finds the file whole, export it with operators and versions that ONNX Runtime has",
			g.Name, Message(err))
	}
	if options.Device.CUDA {
		reportPlacement(session, logger.With("graph", g.Name, "device", options.Device.String()))
	}
	return session, nil
}

// reportPlacement refuses nothing: a user's graph may need operators that CUDA lacks.
func reportPlacement(session *Session, logger *slog.Logger) {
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
