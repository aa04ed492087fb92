package codecs_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
)

var mediaTasks = []string{
	codecs.TaskImageClassification, codecs.TaskZeroShotImageClassification, codecs.TaskImageFeatureExtraction, codecs.TaskSpeechRecognition,
}

const picture = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR and the rest of a file"

var picture64 = base64.StdEncoding.EncodeToString([]byte(picture))

// Perceive gives each input a result that any task's reply can be made of.
func (s *server) Perceive(_ context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	s.perceived = call
	result := &codecs.Result{}
	for range call.Inputs {
		result.Transcripts = append(result.Transcripts, transcriptFor(call.Parameters))
		result.Output = append(result.Output, []codecs.LabelScore{{Label: "cat", Score: 0.75}, {Label: "dog", Score: 0.25}})
		result.Readings, result.Embeddings = append(result.Readings, codecs.Reading{}), append(result.Embeddings, []float32{3, 4})
	}
	return result, nil
}

func mediaInput(name, contentType, data string) string {
	return fmt.Sprintf(`{"inputs": [{"name": %q, "shape": [1, 1], "datatype": "BYTES", "parameters": {"content_type": %q}, "data": [%q]}]}`, name, contentType, data)
}

func TestEveryWireFormBringsTheSameFile(t *testing.T) {
	const infer = "/v2/models/m/infer"
	binary := fmt.Sprintf(`{"inputs": [{"name": "image", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": %d}}]}`, 4+len(picture))
	for _, request := range [][]string{
		{infer, mediaInput("images", "pillow_image", picture64)},
		{infer, mediaInput("inputs", "base64", picture64)},
		{infer, mediaInput("inputs", "str", picture64)},
		{infer, mediaInput("text_inputs", "str", "data:image/png;base64,"+picture64)},
		{infer, mediaInput("args", "hg_json", `"data:image/png;base64,`+picture64+`"`)},
		{infer, binary + string([]byte{byte(len(picture)), 0, 0, 0}) + picture, "Inference-Header-Content-Length", fmt.Sprint(len(binary))},
		{"/", picture, "Content-Type", "image/png"},
		{"/", picture, "Content-Type", "application/x-www-form-urlencoded"},
		{"/predict", `{"inputs": "` + picture64 + `"}`},
		{"/predict", `{"inputs": {"images": ["` + picture64 + `"]}}`},
		{"/predict", `{"inputs": [{"image": {"b64": "` + picture64 + `"}}]}`},
	} {
		s := newServer(t, codecs.TaskImageClassification, nil)
		s.accept(t, request[0], request[1], request[2:]...)
		assert.Equal(t, []codecs.Part{codecs.File(picture)}, s.perceived.Inputs, request)
	}
}

func TestAURLOrAPathIsNeverOpened(t *testing.T) {
	s := newServer(t, codecs.TaskImageClassification, nil)
	for _, place := range []string{"http://127.0.0.1/cat.png", "/data/cat.png", "cats", "data:text/plain,cat"} {
		for path, body := range map[string]string{"/": `{"inputs": "` + place + `"}`, "/v2/models/m/infer": mediaInput("inputs", "str", place)} {
			reply := s.post(path, body)
			assert.Equal(t, http.StatusBadRequest, reply.Code)
			assert.Contains(t, reply.Body.String(), "never fetches a URL or opens a path")
		}
	}
}

func TestRepliesForMediaHaveThePipelinesShapes(t *testing.T) {
	const labels = `[{"label": "cat", "score": 0.75}, {"label": "dog", "score": 0.25}]`
	for _, c := range []struct{ task, path, body, want string }{
		{codecs.TaskImageClassification, "/?top_k=2", picture, labels},
		{codecs.TaskImageClassification, "/", `{"inputs": ["` + picture64 + `"]}`, "[" + labels + "]"},
		{codecs.TaskZeroShotImageClassification, "/", `{"inputs": "` + picture64 + `", "parameters": {"candidate_labels": ["cat", "dog"]}}`, labels},
		{codecs.TaskZeroShotImageClassification, "/", `{"inputs": {"image": "` + picture64 + `", "candidate_labels": ["cat", "dog"]}}`, labels},
	} {
		reply := newServer(t, c.task, nil).post(c.path, c.body)
		require.Equal(t, http.StatusOK, reply.Code, reply.Body)
		assert.JSONEq(t, c.want, reply.Body.String())
	}
}

func TestAModelWithATextTowerTellsTextsFromImages(t *testing.T) {
	s := newServer(t, codecs.TaskImageFeatureExtraction, nil)
	s.accept(t, "/v1/embeddings", `{"model": "m", "input": ["a cat", "data:image/png;base64,`+picture64+`"]}`)
	want := []codecs.Part{codecs.Text("a cat"), codecs.File(picture)}
	assert.Equal(t, want, s.perceived.Inputs)
	s.accept(t, "/", `{"inputs": ["a cat", "`+picture64+`"]}`)
	assert.Equal(t, want, s.perceived.Inputs)
	for _, name := range []string{"images", "inputs"} {
		s.accept(t, "/v2/models/m/infer", `{"inputs": [{"name": "text", "shape": [1], "datatype": "BYTES", "data": ["a cat"]}, `+
			`{"name": "`+name+`", "shape": [1], "datatype": "BYTES", "data": ["`+picture64+`"]}]}`)
		assert.Equal(t, want, s.perceived.Inputs)
	}

	for _, text := range []string{"BMW", "Qk1X", "see cat.png", strings.Repeat("meow", 20)} {
		s.accept(t, "/", `{"inputs": "`+text+`"}`)
		assert.Equal(t, []codecs.Part{codecs.Text(text)}, s.perceived.Inputs)
	}
	for _, place := range []string{"http://127.0.0.1/photos/7", "/data/cat.JPG"} {
		assert.Contains(t, s.post("/", `{"inputs": "`+place+`"}`).Body.String(), "never fetches a URL or opens a path")
	}
}

func TestAKeyThatWouldChangeAnImagesVectorIsRefused(t *testing.T) {
	s := newServer(t, codecs.TaskImageFeatureExtraction, nil)
	for name, value := range map[string]string{"dimensions": "1", "normalize_embeddings": "true", "image_processor_kwargs": `{"do_resize": false}`} {
		reply := s.post("/v1/embeddings", fmt.Sprintf(`{"model": "m", "input": %q, %q: %s}`, picture64, name, value))
		assert.Equal(t, http.StatusBadRequest, reply.Code)
		assert.Regexp(t, name+": .* would change the answer", reply.Body.String())
	}
}

func TestAHookFindsATIFFNamedAsAnImage(t *testing.T) {
	assert.Equal(t, "data:image/tiff;base64,SUkqAA==", params.DataURI(codecs.File("II*\x00")))
}

func TestABodyWithNoImageIsToldHowToSendOne(t *testing.T) {
	reply := newServer(t, codecs.TaskImageClassification, nil).post("/", `{"image": "`+picture64+`"}`)
	assert.Contains(t, reply.Body.String(), "send an image file as the whole body")
}

func TestATextModelRefusesAFileByName(t *testing.T) {
	reply := newServer(t, codecs.TaskTextGeneration, nil).post("/", picture, "Content-Type", "image/png")
	assert.Equal(t, http.StatusBadRequest, reply.Code)
	assert.Contains(t, reply.Body.String(), "the body is an image file, but this model does text-generation")
}
