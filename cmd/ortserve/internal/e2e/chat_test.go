package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// storedChat is written by testdata/make_chats.py.
type storedChat struct {
	Messages         []map[string]string
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	Text             string
	Logprobs         []float64
}

func readChats(t *testing.T, model string) (stored []storedChat) {
	t.Helper()
	readJSON(t, "testdata/chats/"+model+".json", &stored)
	return stored
}

func tinyWithTemplate(t *testing.T, template string) string {
	return addModel(t, t.TempDir(), tinyModels+"llama", "chat_template.jinja", template)
}

func tinyChatModel(t *testing.T) string {
	return tinyWithTemplate(t, string(readFile(t, moduleRoot+"runtimes/internal/text/chat/testdata/models/files/chat_template.jinja")))
}

func checkV2Chats(t *testing.T, server *servertest.Server, model string, chats []storedChat) {
	for _, want := range chats {
		var each []string
		for _, message := range want.Messages {
			each = append(each, jsonOf(t, message))
		}
		labelled := func(name, contentType string, elements ...string) v2.Tensor {
			input := v2.NewBytesTensor(name, []int64{int64(len(elements))}, elements)
			input.Parameters = v2.Parameters{"content_type": contentType}
			return input
		}
		for _, input := range []v2.Tensor{
			labelled("messages", "str", jsonOf(t, want.Messages)),
			labelled("messages", "str", each...),
			labelled("text_inputs", "hg_json", jsonOf(t, want.Messages)),
			labelled("text_inputs", "hg_jsonlist", each...),
		} {
			request := &v2.InferRequest{ModelName: model, Parameters: v2.Parameters{"max_new_tokens": int64(24)}, Inputs: []v2.Tensor{input}}
			reply, err := server.GRPC.Infer(t.Context(), request)
			require.NoError(t, err)
			assert.Equal(t, []string{want.Text}, outputStrings(t, reply, "generated_text"))
		}

		reply := apiValue[struct{ Outputs []struct{ Data []any } }](t, callAPI(t, server.URL+"/v2/models/"+model+"/infer", map[string]any{
			"inputs":     []any{map[string]any{"name": "messages", "datatype": "BYTES", "shape": []int{-1}, "data": want.Messages}},
			"parameters": map[string]any{"max_new_tokens": 24},
			"outputs":    []map[string]string{{"name": "generated_text"}, {"name": "prompt_tokens"}},
		}))
		assert.Equal(t, want.Text, reply.Outputs[0].Data[0])
		assert.EqualValues(t, want.PromptTokens, reply.Outputs[1].Data[0], "the start token must not be doubled")
	}
}

func TestChatOverV2(t *testing.T) {
	pulled := filepath.Join(t.TempDir(), "pulled")
	output, err := exec.Command(servertest.Binary(t), "pull", "--output", pulled, "chat="+tinyChatModel(t)).CombinedOutput()
	require.NoError(t, err, string(output))
	server := servertest.Start(t, pulled, "plain="+tinyModels+"llama",
		"broken="+tinyWithTemplate(t, "{% if messages %}"), "runaway="+tinyWithTemplate(t, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"))
	chats := readChats(t, "tiny-llama")
	checkV2Chats(t, server, "chat", chats)

	t.Run("ortserve infer --chat", func(t *testing.T) {
		for want, args := range map[*storedChat][]string{
			&chats[0]: {"--chat", chats[0].Messages[0]["content"]},
			&chats[1]: {"--system", chats[1].Messages[0]["content"], jsonOf(t, chats[1].Messages[1:])},
		} {
			args = append([]string{"infer", "--url", server.URL, "-p", "max_new_tokens=24", "chat"}, args...)
			printed, err := exec.Command(servertest.Binary(t), args...).CombinedOutput()
			require.NoError(t, err, string(printed))
			assert.Equal(t, want.Text+"\n", string(printed))
		}
	})

	t.Run("a model that cannot chat says why, and still serves texts", func(t *testing.T) {
		assert.Contains(t, server.Log(), "chats with this model will fail")
		const body = `{"inputs": [{"name": "messages", "datatype": "BYTES", "shape": [1], "data": [{"role": "user", "content": "Hi"}]}]}`
		for model, cause := range map[string]string{
			"plain": "has no chat template", "broken": "does not compile: line 1: {% endif %} is missing", "runaway": "recurses",
		} {
			callAPI(t, server.URL+"/v2/models/"+model+"/infer", body).Refused(t, http.StatusBadRequest, cause)
			_, err := server.REST.Infer(t.Context(), textRequest(model, v2.Parameters{"max_new_tokens": int64(1)}, "Hi"))
			assert.NoError(t, err)
		}
	})
}
