package e2e

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	tinySpeech = moduleRoot + "runtimes/huggingface/testdata/speech/"
	audioFiles = moduleRoot + "runtimes/internal/media/audio/testdata/files/"
)

func fileText(t *testing.T, path string) string {
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(file)
}

// uploadRecording takes the other fields' names and values in turn.
func uploadRecording(t *testing.T, url, file string, fields ...string) servertest.Reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for field := range slices.Chunk(append(fields, "file", file), 2) {
		require.NoError(t, form.WriteField(field[0], field[1]))
	}
	require.NoError(t, form.Close())
	return servertest.Send(t, http.MethodPost, url, body.String(), "Content-Type", form.FormDataContentType())
}

func assertUploadRefused(t *testing.T, reply servertest.Reply, status int, cause string) {
	t.Helper()
	assert.Equal(t, status, reply.Status)
	assert.Contains(t, reply.Body, cause)
}

// textOfClip is what transformers makes of clip.wav with no parameters.
func textOfClip(t *testing.T) string {
	var cases []struct{ Text string }
	require.NoError(t, json.Unmarshal([]byte(fileText(t, tinySpeech+"whisper/expected.json")), &cases))
	return cases[0].Text
}

func TestARecordingGetsOneAnswerFromTheCommandAndEveryAPI(t *testing.T) {
	server := servertest.Start(t, tinySpeech+"whisper", "--max-audio-seconds=2", "--max-request-bytes=256KiB")
	clip, want, url := fileText(t, tinySpeech+"clip.wav"), textOfClip(t), server.URL+"/v1/audio/transcriptions"

	assert.Equal(t, want, apiValue[map[string]string](t, postTo(t, server, "/", clip))["text"])
	assert.Equal(t, want+"\n", uploadRecording(t, url, clip, "response_format", "text").Body)
	reply, err := server.GRPC.Infer(t.Context(), &v2.InferRequest{
		ModelName: "whisper", Inputs: []v2.Tensor{v2.NewBytesTensor("audio", []int64{1}, []string{clip})}, Outputs: []v2.RequestedOutput{{Name: "text"}},
	})
	require.NoError(t, err)
	texts, err := reply.Outputs[0].Strings()
	require.NoError(t, err)
	assert.Equal(t, []string{want}, texts)
	printed, err := exec.CommandContext(t.Context(), servertest.Binary(t), "infer", "--url", server.URL, "whisper", tinySpeech+"clip.wav").Output()
	require.NoError(t, err)
	assert.JSONEq(t, jsonOf(t, map[string]string{"text": want}), string(printed))

	assertUploadRefused(t, uploadRecording(t, url, clip[:len(clip)/2]), http.StatusBadRequest, "file: the WAV file is damaged")
	assertUploadRefused(t, uploadRecording(t, url, fileText(t, tinySpeech+"long.wav")), http.StatusBadRequest, "--max-audio-seconds")
	assertUploadRefused(t, uploadRecording(t, url, strings.Repeat(clip, 9)), http.StatusRequestEntityTooLarge, "--max-request-bytes")
	require.Equal(t, http.StatusOK, uploadRecording(t, url, fileText(t, audioFiles+"stereo.flac")).Status)
	assert.NotContains(t, server.Log(), "flac library")
}

func TestNoFormatShowsWhatAHookTookOutOfATranscript(t *testing.T) {
	const hook = `
def preprocess(request):
    if not request["inputs"][0].startswith("data:audio/wave;base64,"):
        reject(400, "only WAV")
    return request

def postprocess(outputs, request):
    whole = outputs[0]
    for part in [whole] + (whole.get("chunks", []) if request["parameters"].get("seed") else []):
        part["text"] = part["text"].replace("$", "<>")
    return outputs
`
	server := servertest.Start(t, "hooked="+servertest.AddModel(t, t.TempDir(), tinySpeech+"whisper", "handler.star", hook))
	clip, url := fileText(t, tinySpeech+"clip.wav"), server.URL+"/v1/audio/transcriptions"
	for _, seed := range []string{"", "1"} {
		for format, want := range map[string]string{"json": "<>", "text": "<>", "verbose_json": `"tokens":[]`, "srt": "<>", "vtt": "&lt;&gt;"} {
			reply := uploadRecording(t, url, clip, "response_format", format, "seed", seed)
			assert.Contains(t, reply.Body, want)
			assert.NotContains(t, reply.Body, "$")
		}
	}
	assertUploadRefused(t, uploadRecording(t, url, fileText(t, audioFiles+"low.mp3")), http.StatusBadRequest, "only WAV")
}

// audioSurface holds the replies of the routes that take a form to the OpenAPI document, and lists their fields.
func audioSurface(t *testing.T, server *servertest.Server, described apiDocument) (lines []string) {
	for _, route := range []string{"/v1/audio/transcriptions", "/v1/audio/translations"} {
		for _, field := range [][]string{{"response_format", "verbose_json"}, {"stream", "true"}} {
			reply := uploadRecording(t, server.URL+route, fileText(t, tinySpeech+"clip.wav"), field...)
			require.Equal(t, http.StatusOK, reply.Status, reply.Body)
			described.checkReply(t, route, "post", reply)
			for _, field := range fieldsOfReply(t, reply) {
				lines = append(lines, "reply "+route+" "+field)
			}
		}
	}
	return lines
}
