package onnx

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

const imageData = "../internal/media/image/testdata/"

func readTestFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func imageFiles(t *testing.T, names ...string) v2.Tensor {
	var files [][]byte
	for _, name := range names {
		files = append(files, readTestFile(t, imageData+"files/"+name))
	}
	return v2.NewBytesTensor("images", []int64{int64(len(files))}, files)
}

func TestAnExportedClassifierLabelsFilesAsItsCheckpointDoes(t *testing.T) {
	var want struct{ Labels []codecs.LabelScore }
	require.NoError(t, json.Unmarshal(readTestFile(t, "../huggingface/testdata/vision/vit/expected.json"), &want))
	pulled := t.TempDir()
	require.NoError(t, New(orttest.Host(t)).(runtimes.Preparer).Prepare(t.Context(), inFolder("testdata/images/classifier"), pulled))
	m := load(t, inFolder(pulled))

	req := request(imageFiles(t, "plain.png"))
	req.Outputs = []v2.RequestedOutput{{Name: "label"}, {Name: "score"}}
	reply, err := m.Infer(t.Context(), req)
	require.NoError(t, err)
	for i, label := range want.Labels {
		assert.Equal(t, label.Label, stringsOf(t, reply.Outputs[0])[i])
		assert.InDelta(t, label.Score, valuesOf[float32](t, reply.Outputs[1])[i], 1e-5)
	}

	req.Outputs = []v2.RequestedOutput{{Name: "logits"}}
	reply, err = m.Infer(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, "logits", reply.Outputs[0].Name)

	shape := m.(*model).images.shape()
	assert.Equal(t, "pixel_values", m.Info().Inputs[0].Name)
	assert.Equal(t, "logits", infer(t, m, v2.NewTensor("pixel_values", shape, make([]float32, 3*shape[2]*shape[3])))[0].Name)
}

func TestCallersImagesShareARunAndABadFileFailsAlone(t *testing.T) {
	m := load(t, inFolder("testdata/images/classifier"))
	scheduler := m.(*model).scheduler
	requests := slices.Repeat([]*v2.InferRequest{request(imageFiles(t, "plain.png"))}, 4)
	requests[3] = request(v2.NewBytesTensor("images", []int64{1}, []string{"GIF89a\x00"}))
	// A delay that only a batch of three ends makes the outcome sure.
	scheduler.policy.delay, scheduler.policy.preferred = defaultRunTimeout, []int{3}
	outcomes := inferTogether(t, m, requests...)
	for _, o := range outcomes[:3] {
		require.NoError(t, o.err)
	}
	assert.Equal(t, v2.Invalid, v2.KindOf(outcomes[3].err))
	assert.Equal(t, []uint64{3, 1}, []uint64{countsOf(m).Rows, countsOf(m).Executions})
}

func TestTensorsRunAloneThoughImagesShare(t *testing.T) {
	m := load(t, inFolder("testdata/images/classifier"))
	policy, shape := &m.(*model).scheduler.policy, m.(*model).images.shape()
	policy.delay, policy.preferred = defaultRunTimeout, []int{2}
	req := request(v2.NewTensor("pixel_values", shape, make([]float32, 3*shape[2]*shape[3])))
	for _, o := range inferTogether(t, m, req, req) {
		require.NoError(t, o.err)
	}
	assert.EqualValues(t, 2, countsOf(m).Executions)
}

func TestAGraphTakesAFileBesideAnInputOfItsSize(t *testing.T) {
	m := load(t, inFolder("testdata/images/masked"))
	kept := infer(t, m, imageFiles(t, "plain.png"), v2.NewTensor("mask", []int64{1, 2, 2}, []float32{1, 0, 0, 0}))[0]
	values := valuesOf[float32](t, kept)
	assert.NotZero(t, values[0])
	assert.InDeltaSlice(t, []float32{0, 0, 0}, values[1:4], 0)
}

func TestAnyGraphGetsThePixelsOfTransformers(t *testing.T) {
	var cases []struct {
		File   string
		Pixels []float32
	}
	require.NoError(t, json.Unmarshal(readTestFile(t, imageData+"expected.json"), &cases))
	pixels := map[string][]float32{}
	for _, c := range slices.Backward(cases) {
		pixels[c.File] = c.Pixels
	}
	m := load(t, inFolder("testdata/images/echo"))
	planes := infer(t, m, imageFiles(t, "plain.png", "turned.tiff"))[0]
	assert.Equal(t, []int64{2, 3, 10, 12}, planes.Shape)
	assert.InDeltaSlice(t, slices.Concat(pixels["plain.png"], pixels["turned.tiff"]), valuesOf[uint8](t, planes), 0)

	encoded := v2.NewBytesTensor("image", []int64{1, 1}, []string{base64.StdEncoding.EncodeToString(readTestFile(t, imageData+"files/plain.png"))})
	encoded.Parameters = v2.Parameters{"content_type": "pillow_image"}
	planes = infer(t, m, encoded)[0]
	assert.Equal(t, v2.Parameters{"content_type": "np"}, planes.Parameters)
	assert.InDeltaSlice(t, pixels["plain.png"], valuesOf[uint8](t, planes), 0)

	_, err := m.Infer(t.Context(), request(v2.NewBytesTensor("image", []int64{1}, []string{"/photos/cat.jpg"})))
	assert.ErrorContains(t, err, "never fetches a URL or opens a path")
}

func TestPreprocessingThatDoesNotFitLeavesTheTensors(t *testing.T) {
	for want, config := range map[string]string{
		"it has no preprocessor_config.json":             "",
		`image_processor_type: "DetrImageProcessor"`:     `{"image_processor_type": "DetrImageProcessor"}`,
		`[1 224 224 3], but input "image" takes [1 10 1`: `{}`,
		"mean: no such key":                              `{"size": [10, 12], "mean": [0.485, 0.456, 0.406]}`,
		"no effect without do_center_crop":               `{"crop_size": [10, 12]}`,
		"crop_pct: only ConvNeXt's":                      `{"crop_pct": 0.9}`,
		"cannot hold as UINT8":                           `{"size": [10, 12]}`,
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "model.onnx"), readTestFile(t, "testdata/images/echo/model.onnx"), 0o600))
		if config != "" {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "preprocessor_config.json"), []byte(config), 0o600))
		}
		m := load(t, inFolder(dir))
		assert.Len(t, infer(t, m, v2.NewTensor("image", []int64{1, 10, 12, 3}, make([]uint8, 360))), 1)
		_, err := m.Infer(t.Context(), request(imageFiles(t, "plain.png")))
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}
