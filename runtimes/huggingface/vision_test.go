package huggingface

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/vision"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// sight is written by testdata/make_vision.py.
type sight struct {
	Labels     []codecs.LabelScore
	Candidates []any
	Vector     []float32
	TextVector []float32 `json:"text_vector"`
	LastState  []float32 `json:"last_state"`
}

func visionModel(name string) folder { return folder(filepath.Join("testdata", "vision", name)) }

func forEachVisionModel(t *testing.T, test func(t *testing.T, files folder, want sight)) {
	entries, err := os.ReadDir(filepath.Join("testdata", "vision"))
	require.NoError(t, err)
	for _, entry := range entries {
		var want sight
		visionModel(entry.Name()).readJSON(t, "expected.json", &want)
		t.Run(entry.Name(), func(t *testing.T) { test(t, visionModel(entry.Name()), want) })
	}
}

func picture(t *testing.T, name string) codecs.File {
	file, err := os.ReadFile("../internal/media/image/testdata/files/" + name)
	require.NoError(t, err)
	return file
}

func loadVision(t *testing.T, spec runtimes.Spec) *vision.Model {
	model, err := New(orttest.Host(t), Options{}).Load(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model.(*vision.Model)
}

func (want sight) request(inputs ...codecs.Part) *codecs.Request {
	if want.Candidates != nil {
		return &codecs.Request{Inputs: inputs, Parameters: v2.Parameters{"candidate_labels": want.Candidates}}
	}
	return &codecs.Request{Inputs: inputs}
}

// check reports the largest error among the first input's scores or states.
func (want sight) check(t *testing.T, got *codecs.Result) (worst float64) {
	note := func(want, got float32) { worst = max(worst, math.Abs(float64(want-got))) }
	if want.Labels == nil {
		states := got.Output[0].([][][]float32)[0]
		for i := range want.Vector {
			note(want.Vector[i], got.Embeddings[0][i])
			note(want.LastState[i], states[len(states)-1][i])
		}
		return worst
	}
	labels := got.Output[0].([]codecs.LabelScore)
	require.Len(t, labels, len(want.Labels))
	for _, label := range want.Labels[:2] {
		i := slices.IndexFunc(labels, func(l codecs.LabelScore) bool { return l.Label == label.Label })
		require.GreaterOrEqual(t, i, 0, label.Label)
		note(label.Score, labels[i].Score)
	}
	for i, label := range want.Labels {
		note(label.Score, labels[i].Score)
	}
	return worst
}

func TestImageModelsGiveTransformersAnswersAloneAndInCompany(t *testing.T) {
	forEachVisionModel(t, func(t *testing.T, files folder, want sight) {
		m, plain, other := loadVision(t, runtimes.Spec{Files: files}), picture(t, "plain.png"), picture(t, "grey.jpg")
		alone, err := m.Respond(t.Context(), want.request(plain), nil)
		require.NoError(t, err)
		assert.Less(t, want.check(t, alone), 1e-4)

		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				if got, err := m.Respond(t.Context(), want.request(plain, other, plain), nil); assert.NoError(t, err) {
					assert.Less(t, want.check(t, got), 1e-4)
					assert.NotEqual(t, got.Output[0], got.Output[1])
				}
				_, err := m.Respond(t.Context(), want.request(plain, plain[:200]), nil)
				assert.ErrorContains(t, err, "inputs: element 1: the png file is damaged")
			})
		}
		callers.Wait()

		for dtype, tolerance := range map[string]float64{"fp16": 0.01, "bf16": 0.1, "int8": 0.1} {
			got, err := loadVision(t, runtimes.Spec{Files: files, DType: dtype}).Respond(t.Context(), want.request(plain), nil)
			require.NoError(t, err)
			assert.Less(t, want.check(t, got), tolerance, dtype)
		}
	})
}

func TestTextsAndImagesAreEmbeddedInOneSpace(t *testing.T) {
	for _, name := range []string{"clip", "siglip"} {
		var want sight
		visionModel(name).readJSON(t, "expected.json", &want)
		m := loadVision(t, runtimes.Spec{Files: visionModel(name), Task: codecs.TaskImageFeatureExtraction})
		inputs := []codecs.Part{codecs.Text(want.Candidates[1].(string)), picture(t, "plain.png")}
		got, err := m.Respond(t.Context(), &codecs.Request{Inputs: inputs, Parameters: v2.Parameters{"normalize": true}}, nil)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.TextVector, got.Embeddings[0], 1e-4, name)
		assert.InDeltaSlice(t, want.Vector, got.Embeddings[1], 1e-4, name)

		_, err = m.Respond(t.Context(), &codecs.Request{Inputs: []codecs.Part{codecs.Text(slices.Repeat([]byte("a b "), 50))}}, nil)
		assert.ErrorContains(t, err, "this model reads from 1 to", name)
	}
}

func TestNormalizeSaysThatItLeavesTheTokensVectorsAlone(t *testing.T) {
	m := loadVision(t, runtimes.Spec{Files: visionModel("dinov2")})
	for pools, warnings := range map[bool]int{false: 1, true: 0} {
		got, err := m.Respond(t.Context(), &codecs.Request{Inputs: []codecs.Part{picture(t, "plain.png")}, Parameters: v2.Parameters{"normalize": true, "pool": pools}}, nil)
		require.NoError(t, err)
		assert.Len(t, got.Warnings, warnings)
	}
}

func TestAnImageModelThatWouldBeWrongIsRefused(t *testing.T) {
	type object = map[string]any
	for want, files := range map[string]folder{
		"image_size: it is 32, but the processor gives": visionModel("vit").edited(t, object{"image_size": 32}),
		"ViTForMaskedImageModeling is not supported":    visionModel("vit").edited(t, object{"architectures": []string{"ViTForMaskedImageModeling"}}),
		"num_channels: 1 is not supported":              visionModel("resnet").edited(t, object{"num_channels": 1}),
		"head_dim: only":                                visionModel("vit").edited(t, object{"head_dim": 8}),
		"has no place for":                              visionModel("dinov2").edited(t, object{"num_hidden_layers": 1}),
		"has shape":                                     visionModel("convnext").edited(t, object{"hidden_sizes": []int{8, 16, 64}}),
		"text_config.projection_size":                   visionModel("siglip").edited(t, object{"text_config": object{}}),
		"has no preprocessor_config.json":               tiny("llama").edited(t, object{"model_type": "vit"}),
	} {
		requireRefusal(t, files, want)
	}
	_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: visionModel("vit"), DType: "int4"})
	assert.ErrorContains(t, err, "use int8")
}

func TestAnExportOfAnImageModelIsSentToTheONNXRuntime(t *testing.T) {
	const advice = `set "implementation": "onnx"`
	requireRefusal(t, "../onnx/testdata/images/classifier", advice)
	_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: visionModel("vit"), Extra: map[string]any{"file": "model.onnx"}})
	assert.ErrorContains(t, err, advice)
}

func TestAPulledImageModelGivesTheSameAnswers(t *testing.T) {
	// A model of images alone reads no tokenizer, even one that its settings name.
	for name, tokenizer := range map[string]runtimes.Files{"clip": nil, "vit": tiny("llama")} {
		var want sight
		visionModel(name).readJSON(t, "expected.json", &want)
		output, spec := folder(t.TempDir()), runtimes.Spec{Files: visionModel(name), Tokenizer: tokenizer, Device: "cpu"}
		require.NoError(t, New(orttest.Host(t), Options{}).(runtimes.Preparer).Prepare(t.Context(), spec, string(output)))
		got, err := loadVision(t, runtimes.Spec{Files: output}).Respond(t.Context(), want.request(picture(t, "plain.png")), nil)
		require.NoError(t, err)
		assert.Less(t, want.check(t, got), 1e-4, name)
	}
}

func TestCLIPIsReadInTheFormThatOpenAIPublished(t *testing.T) {
	// transformers 4.16 wrote every default of every model into each tower's object.
	files := visionModel("clip").editedText(t, map[string]any{
		"_name_or_path": "", "add_cross_attention": false, "chunk_size_feed_forward": 0, "diversity_penalty": 0, "do_sample": false,
		"dropout": 0, "early_stopping": false, "encoder_no_repeat_ngram_size": 0, "eos_token_id": 2, "pad_token_id": 1,
		"id2label": map[string]string{"0": "LABEL_0", "1": "LABEL_1"}, "label2id": map[string]int{"LABEL_0": 0, "LABEL_1": 1},
		"is_decoder": false, "is_encoder_decoder": false, "length_penalty": 1, "max_length": 20, "min_length": 0, "no_repeat_ngram_size": 0,
		"num_beam_groups": 1, "num_beams": 1, "num_return_sequences": 1, "output_attentions": false, "output_hidden_states": false,
		"output_scores": false, "pruned_heads": map[string]any{}, "remove_invalid_values": false, "repetition_penalty": 1, "return_dict": true,
		"return_dict_in_generate": false, "temperature": 1, "tie_encoder_decoder": false, "tie_word_embeddings": true, "top_k": 50, "top_p": 1,
		"torchscript": false, "transformers_version": "4.16.0.dev0", "use_bfloat16": false,
	}).edited(t, map[string]any{"text_config_dict": nil, "vision_config_dict": nil, "transformers_version": nil})
	var want sight
	files.readJSON(t, "expected.json", &want)
	got, err := loadVision(t, runtimes.Spec{Files: files}).Respond(t.Context(), want.request(picture(t, "plain.png")), nil)
	require.NoError(t, err)
	assert.Less(t, want.check(t, got), 1e-4)
}
