package models

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Users keep such files, so every later release must read them the same way.
// Add to testdata/stored, and change nothing that is there.
func TestStoredSettingsKeepTheirMeaning(t *testing.T) {
	h := newHarness(t, nil)
	h.options.Sources = []string{"testdata/stored"}
	server, err := ReadServerSettings(h.options.Sources, h.options.Getenv)
	require.NoError(t, err)
	assert.Equal(t, ServerSettings{
		Host: new("0.0.0.0"), HTTPPort: new(9000), GRPCPort: new(9001), MetricsPort: new(9002), MetricsEndpoint: new("/prometheus"),
		LoadModelsAtStartup: new(true), MaxRequestBytes: new(int64(1 << 20)), Name: new("stored"), Version: new("1.0"),
		Debug: new(true), StructuredLogging: new(true),
	}, server)

	// The fake Hub lacks the graph that the text model names, but its Spec is noted.
	h.started()
	scan := catalog.New(h.options.Sources, h.options.Runtimes[1].Recognizes, h.options.Getenv).Scan()
	text := h.spec("text")
	assert.Equal(t, []string{"org/model@v2", "org/tokenizer"}, []string{text.Files.String(), text.Tokenizer.String()})
	for _, want := range []runtimes.Spec{{
		Name: "text", Task: "translation_en_to_de", DType: "int8", Device: "cuda:1",
		Extra: v2.Parameters{"file": "onnx/model_q4.onnx", "pretrained_tokenizer": "org/tokenizer"},
	}, {
		Name: "tensors", Version: "v1", File: "graph.onnx", Device: "cpu", ContentType: "pd", MaxBatchSize: 8, MaxBatchTime: 250 * time.Millisecond,
		FirstOutputAlias: "predict",
		Inputs:           []v2.TensorMetadata{{Name: "x", Datatype: v2.FP32, Shape: []int64{-1, 4}, Parameters: v2.Parameters{"content_type": "np"}}},
		Outputs:          []v2.TensorMetadata{{Name: "y", Datatype: v2.Bytes, Shape: []int64{-1}}},
	}, {
		Name: "triton", Version: "3", File: "graph.onnx", Task: "fill-mask", DType: "fp16", Device: "cuda:2",
		MaxBatchSize: 16, BatchByRows: true, MaxBatchTime: 500 * time.Microsecond,
		DeviceSetting: "instance_group", ExactInputs: true, ExactOutputs: true,
		Inputs:  []v2.TensorMetadata{{Name: "x", Datatype: v2.Bytes, Shape: []int64{-1}, Optional: true}},
		Outputs: []v2.TensorMetadata{{Name: "y", Datatype: v2.FP32, Shape: []int64{-1, 2}}},
		Labels:  map[string][]string{"y": {"cat", "dog"}}, Extra: v2.Parameters{"threads": "2"},
	}} {
		got := h.spec(want.Name)
		got.Files, got.Tokenizer = nil, nil
		assert.Equal(t, want, got)
		assert.Empty(t, scan.Models[want.Name][0].Settings.Ignored, want.Name)
	}
	assert.Equal(t, "stored", h.Models()[0].Info.Platform)
}
