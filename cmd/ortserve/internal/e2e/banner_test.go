package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

var printedRequest = regexp.MustCompile(`\n  (curl .*)\n`)

// pasteRequest runs the request that a server printed in a shell, and returns the reply.
func pasteRequest(t *testing.T, server *servertest.Server, variables ...string) string {
	servertest.Need(t, "curl")
	server.WaitFor(t, "the banner", func() bool { return printedRequest.MatchString(server.Log()) })
	shell := exec.Command("sh", "-c", printedRequest.FindStringSubmatch(server.Log())[1])
	shell.Env = append(append(os.Environ(), "no_proxy=*"), variables...)
	reply, err := shell.Output()
	require.NoError(t, err)
	return string(reply)
}

func TestThePrintedRequestWorksAsPasted(t *testing.T) {
	for _, c := range []struct {
		source, task, output string
		// data is the output's, where the request decides it.
		data string
	}{
		{tinyModels + "llama", "text-generation", "generated_tokens", "[20]"},
		{tinyModels + "../seq2seq/flan-t5", "text2text-generation", "generated_text", ""},
		{tinyEncoders + "sentences-mean", "sentence-embeddings", "embedding", ""},
		{tinyEncoders + "bert-spans", "question-answering", "answer", ""},
		{tinyEncoders + "bert-ranking", "text-ranking", "ranking", "[0]"},
		{tinyEncoders + "bart-entailment", "zero-shot-classification", "label", ""},
		{exampleModels + "scale", "onnx", "product", "[2,2,2,2]"},
		{exampleModels + "echo-bool", "onnx", "OUTPUT0", "[true]"},
		{exampleModels + "echo-scalar", "onnx", "OUTPUT0", "[1]"},
		{exampleModels + "echo-bytes", "onnx", "OUTPUT0", `["The old mill stood"]`},
	} {
		t.Run(c.task+" "+c.output, func(t *testing.T) {
			server := servertest.Start(t, "my-model="+c.source)
			text := pasteRequest(t, server)
			assert.Regexp(t, `REST +`+server.URL+`\ngRPC +`+server.GRPCAddress+`\nMetrics +`+server.MetricsURL+`/metrics\n`, server.Log())
			assert.Regexp(t, `\nmy-model +\S+ +`+c.task+` +(cpu|cuda:0)\n`, server.Log())

			var reply struct {
				Outputs []struct {
					Name string
					Data json.RawMessage
				}
			}
			require.NoError(t, json.Unmarshal([]byte(text), &reply), text)
			data := map[string]string{}
			for _, output := range reply.Outputs {
				data[output.Name] = string(output.Data)
			}
			require.Regexp(t, `^\[.+\]$`, data[c.output], text)
			if c.data != "" {
				assert.JSONEq(t, c.data, data[c.output])
			}
		})
	}

	t.Run("a generator is preferred, and the key is left to the shell", func(t *testing.T) {
		server := servertest.Start(t, "--api-key=sesame", "a="+exampleModels+"iris", "b="+tinyModels+"llama")
		assert.Contains(t, pasteRequest(t, server, "ORTSERVE_API_KEY=sesame"), `"generated_text"`)
		assert.NotContains(t, server.Log(), "sesame")
	})
	t.Run("metadata, where no request can be made up", func(t *testing.T) {
		assert.Contains(t, pasteRequest(t, servertest.Start(t, tinyEncoders+"bert-masks")), `"text_inputs"`)
	})
	t.Run("the index, with no model loaded", func(t *testing.T) {
		assert.Contains(t, pasteRequest(t, servertest.Start(t, "--skip-startup-load", exampleModels+"iris")), `"iris"`)
	})
}
