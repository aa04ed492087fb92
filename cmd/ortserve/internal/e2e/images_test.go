package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/jpeg"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const (
	pictures   = moduleRoot + "runtimes/internal/media/image/testdata/files/"
	tinyVision = moduleRoot + "runtimes/huggingface/testdata/vision/"
)

func TestAnImageGetsOneAnswerFromTheCommandTheRoutesAndAHook(t *testing.T) {
	hooked := servertest.AddModel(t, t.TempDir(), tinyVision+"vit", "handler.star", `
def preprocess(request):
    if not request["inputs"][0].startswith("data:image/png;base64,"):
        reject(400, "only PNG")
    return request
`)
	server := servertest.Start(t, tinyVision+"vit", tinyVision+"clip", "hooked="+hooked, "--max-image-pixels=7575")
	png, err := os.ReadFile(pictures + "plain.png")
	require.NoError(t, err)
	post := func(path, body string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+path, body)
	}

	want := post("/models/vit?top_k=1", string(png)).Body
	require.Contains(t, want, `"label":"LABEL_`)
	assert.JSONEq(t, want, post("/models/hooked?top_k=1", string(png)).Body)
	post("/models/hooked", "GIF89a\x01\x00\x01\x00\x00\x00\x00").Refused(t, http.StatusBadRequest, "only PNG")
	post("/models/vit", "GIF89a\x64\x00\x64\x00\x00\x00\x00").Refused(t, http.StatusBadRequest, "--max-image-pixels")
	post("/models/vit/tokenize", `{"inputs": "a"}`).Refused(t, http.StatusUnprocessableEntity, "has no tokenizer")
	assert.Contains(t, post("/v1/embeddings", `{"model": "clip", "input": "a"}`).Body, "--task image-feature-extraction")

	label := regexp.MustCompile(`LABEL_\d`).FindString(want)
	tensor := `{"name": "images", "shape": [1, 1], "datatype": "BYTES", "parameters": {"content_type": "pillow_image"}, "data": ["` + base64.StdEncoding.EncodeToString(png) + `"]}`
	assert.Contains(t, post("/v2/models/hooked/infer", `{"inputs": [`+tensor+`], "parameters": {"top_k": 1}}`).Body, label)
	printed, err := exec.CommandContext(t.Context(), servertest.Binary(t), "infer", "--url", server.URL, "vit", pictures+"plain.png", "-p", "top_k=1").Output()
	require.NoError(t, err)
	assert.Contains(t, string(printed), label)
}

func TestAnONNXGraphTakesAFileByTheCommandAndAsABody(t *testing.T) {
	const graphs = moduleRoot + "runtimes/onnx/testdata/images/"
	hooked := servertest.AddModel(t, t.TempDir(), graphs+"echo", "handler.star", `
def preprocess(request):
    reject(400, "the hook saw " + request["inputs"][0]["datatype"])
`)
	server := servertest.Start(t, graphs+"classifier", graphs+"echo", "hooked="+hooked, "--max-image-pixels=7575")
	png, err := os.ReadFile(pictures + "plain.png")
	require.NoError(t, err)
	post := func(path, body string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+path, body)
	}
	infer := func(model, file string) string {
		printed, _ := exec.CommandContext(t.Context(), servertest.Binary(t), "infer", "--url", server.URL, model, pictures+file).CombinedOutput()
		return string(printed)
	}

	assert.Regexp(t, `^\[\{"label":"LABEL_\d","score":[\d.]+\}\]`, post("/models/classifier?top_k=1", string(png)).Body)
	assert.Regexp(t, `^\{"planes":\[\[\[\[\d+,`, post("/models/echo", string(png)).Body)
	post("/models/echo", "GIF89a\x64\x00\x64\x00\x00\x00\x00").Refused(t, http.StatusBadRequest, "--max-image-pixels")
	post("/models/echo?normalize=true", string(png)).Refused(t, http.StatusBadRequest, "returned as they are")
	post("/models/hooked", string(png)).Refused(t, http.StatusBadRequest, "/v2/models/hooked/infer")
	assert.Contains(t, post("/v1/models/classifier:predict", `{"instances": [{"b64": "`+base64.StdEncoding.EncodeToString(png)+`"}]}`).Body, "LABEL_")
	assert.Contains(t, infer("classifier", "plain.png"), "LABEL_")
	assert.Contains(t, infer("classifier", "lost.png"), "lost.png: no such file")
	assert.Contains(t, infer("echo", "plain.png"), "255")
	assert.Contains(t, infer("hooked", "plain.png"), "the hook saw BYTES")
}

// Each photo is charged 32 MiB while it is decoded, and a progressive one would be three times that.
func TestARequestsPhotosNeedRoomForOnlyOneAtATime(t *testing.T) {
	server := servertest.Start(t, moduleRoot+"runtimes/onnx/testdata/images/classifier", "--max-request-memory=64MiB")
	var photo bytes.Buffer
	require.NoError(t, jpeg.Encode(&photo, image.NewRGBA(image.Rect(0, 0, 2048, 2048)), nil))
	body, err := json.Marshal(map[string]any{"inputs": slices.Repeat([][]byte{photo.Bytes()}, 4)})
	require.NoError(t, err)
	assert.Contains(t, servertest.Send(t, http.MethodPost, server.URL, string(body)).Body, "LABEL_")

	progressive := strings.Replace(photo.String(), "\xff\xc0", "\xff\xc2", 1)
	servertest.Send(t, http.MethodPost, server.URL, progressive).Refused(t, http.StatusRequestEntityTooLarge, "--max-request-memory")
}
