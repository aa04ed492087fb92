package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const versionHeader = "X-Model-Version"

// twoVersionsOfTiny is a repository whose model tiny is gpt2 at version 1, and a llama that chats at 2.
func twoVersionsOfTiny(t *testing.T) string {
	repository := addModel(t, t.TempDir(), "", "tiny/config.pbtxt", "version_policy { all {} }")
	addModel(t, filepath.Join(repository, "tiny/1"), tinyModels+"gpt2")
	addModel(t, filepath.Join(repository, "tiny/2"), tinyChatModel(t))
	return repository
}

func TestVersionsArePinnedNamedAndUnloaded(t *testing.T) {
	embedder := addModel(t, t.TempDir(), tinyEncoders+"sentences-mean", "model-settings.json", `{"name": "e", "parameters": {"version": "é 1"}}`)
	server := servertest.Start(t, twoVersionsOfTiny(t), embedder, exampleModels+"iris")
	expected := map[string]struct{ Prompt, Text string }{"1": tinyContinuations(t, "gpt2")[0], "2": tinyContinuations(t, "llama")[0]}
	complete := func(prefix, model, version string) servertest.Reply {
		return callAPI(t, server.URL+prefix+"/v1/completions", map[string]any{"model": model, "prompt": expected[version].Prompt, "max_tokens": 24, "temperature": 0})
	}
	assertAnswers := func(prefix, model, version string) {
		t.Helper()
		reply := complete(prefix, model, version)
		body := apiValue[struct {
			Model   string
			Version string `json:"model_version"`
			Choices []struct{ Text string }
		}](t, reply)
		assert.Equal(t, []string{"tiny", version, version, expected[version].Text},
			[]string{body.Model, body.Version, reply.Header.Get(versionHeader), body.Choices[0].Text}, "%s %s", prefix, model)
	}

	t.Run("the body or the path pins one", func(t *testing.T) {
		for _, call := range [][3]string{
			{"", "tiny", "2"}, {"", "", "2"}, {"", "tiny@1", "1"}, {"/openai", "tiny@2", "2"},
			{"/models/tiny@1", "tiny", "1"}, {"/models/tiny", "tiny@1", "1"}, {"/models/tiny@1", "tiny@1", "1"}, {"/models/tiny@1", "tgi", "1"},
		} {
			assertAnswers(call[0], call[1], call[2])
		}
		for _, call := range [][2]string{{"/models/tiny@1", "tiny@2"}, {"/models/tiny@1", "e"}, {"/models/e", "tiny@1"}} {
			assert.Contains(t, complete(call[0], call[1], "1").Body, "is not the model that the path names", call)
		}
		assert.Regexp(t, `its versions are 1, 2.*model_not_found`, complete("", "tiny@3", "1").Body)
		assert.Equal(t, http.StatusNotFound, complete("/models/tiny", "tiny@", "1").Status)
		assert.Regexp(t, `"id":"tiny",.*"model_version":"2","versions":\["1","2"\]`, callAPI(t, server.URL+"/v1/models", nil).Body)
		assert.Regexp(t, `"id":"tiny@1",.*"model_version":"1"`, callAPI(t, server.URL+"/v1/models/tiny@1", nil).Body)
	})

	t.Run("every API names it", func(t *testing.T) {
		const tgi, triton = `{"inputs": "T", "parameters": {"max_new_tokens": 2}}`, `{"text_input": "T", "parameters": {"max_tokens": 2}}`
		for path, body := range map[string]string{
			"/models/%s": tgi, "/models/%s/generate": tgi, "/models/%s/generate_stream": tgi, "/models/%s/tokenize": `{"inputs": "T"}`,
			"/models/%s/v1/completions": `{"prompt": "T", "stream": true, "stream_options": {"include_usage": true}}`,
			"/v2/models/%s/generate":    triton, "/v2/models/%s/generate_stream": triton,
			"/v2/models/%s/infer": "{" + privateInput + "}", "/v2/models/%s/infer_stream": "{" + privateInput + "}",
		} {
			for version, model := range map[string]string{"1": "tiny@1", "2": "tiny"} {
				if strings.HasPrefix(path, "/v2") {
					model = strings.Replace(model, "@", "/versions/", 1)
				}
				reply := postTo(t, server, fmt.Sprintf(path, model), body)
				require.Equal(t, http.StatusOK, reply.Status, "%s: %s", path, reply.Body)
				assert.Equal(t, version, reply.Header.Get(versionHeader), path)
				if strings.Contains(path, "/v") {
					assert.Equal(t, max(strings.Count(reply.Body, "data: {"), 1), strings.Count(reply.Body, `"model_version":"`+version+`"`), path)
				}
			}
		}
		require.NoError(t, server.GRPC.InferStream(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 2}, "T"), func(part *v2.InferResponse) error {
			assert.Equal(t, "2", part.ModelVersion)
			return nil
		}))
		assert.Equal(t, "%C3%A9%201", postTo(t, server, "/embed", `{"inputs": "T"}`).Header.Get(versionHeader))
		assert.Contains(t, postTo(t, server, "/v1/embeddings", `{"model": "e@é 1", "input": "T"}`).Body, `"model_version":"é 1"`)
		assert.Equal(t, "2", postTo(t, server, "/generate", `{"inputs": 1}`).Header.Get(versionHeader), "a refusal is a reply too")
		assert.NotContains(t, postTo(t, server, "/v2/models/iris/infer", irisRow).Header, versionHeader)
	})

	t.Run("one is unloaded and loaded", func(t *testing.T) {
		for _, client := range []v2.Repository{server.REST, server.GRPC} {
			require.NoError(t, client.UnloadModel(t.Context(), "tiny@2", nil))
			assertAnswers("", "tiny", "1")
			assert.Equal(t, http.StatusNotFound, complete("", "tiny@2", "2").Status)
			assert.Empty(t, seriesWith(server.Metrics(t), `model_version="2"`))
			require.NoError(t, client.LoadModel(t.Context(), "tiny@2", nil))
			assertAnswers("", "tiny", "2")
		}
	})
}

func TestTheDefaultModelMayPinAVersion(t *testing.T) {
	server := servertest.Start(t, "--default-model=tiny@1", twoVersionsOfTiny(t))
	assert.Equal(t, "1", postTo(t, server, "/generate", `{"inputs": "T", "parameters": {"max_new_tokens": 1}}`).Header.Get(versionHeader))
}
