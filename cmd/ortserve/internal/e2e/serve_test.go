package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestServeATextModel(t *testing.T) {
	server := servertest.Start(t, "tiny="+tinyModels+"llama")
	want := tinyContinuations(t, "llama")

	t.Run("two texts under shape [1], over both transports", func(t *testing.T) {
		request := textRequest("tiny", v2.Parameters{"max_new_tokens": 24, "return_full_text": false}, want[0].Prompt, want[1].Prompt)
		for _, client := range []v2.Service{server.REST, server.GRPC} {
			reply, err := client.Infer(t.Context(), request)
			require.NoError(t, err)
			assert.Equal(t, []string{want[0].Text, want[1].Text}, outputStrings(t, reply, "generated_text"))
		}
	})

	post := func(t *testing.T, url, body string) (int, string) {
		reply := callAPI(t, url, body)
		return reply.Status, reply.Body
	}
	const text = `{"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": ["T"]`
	for place, body := range map[string]string{
		"parameters":       `{"inputs": [` + text + `}], "parameters": {"max_new_tokens": 3}}`,
		"extra":            `{"inputs": [` + text + `}], "parameters": {"extra": {"max_new_tokens": 3}}}`,
		"inference_kwargs": `{"inputs": [` + text + `}], "inference_kwargs": {"max_new_tokens": 3}}`,
		"the input's own":  `{"inputs": [` + text + `, "parameters": {"max_new_tokens": 3}}]}`,
		"a tensor":         `{"inputs": [` + text + `}, {"name": "max_new_tokens", "shape": [1], "datatype": "INT64", "data": [3]}]}`,
	} {
		t.Run("a parameter in "+place, func(t *testing.T) {
			status, reply := post(t, server.URL+"/v2/models/tiny/infer", body)
			assert.Equal(t, http.StatusOK, status, reply)
			assert.Regexp(t, `"name":"generated_tokens".*"data":\[3\]`, reply)
		})
	}

	t.Run("ortserve infer", func(t *testing.T) {
		command := exec.Command(servertest.Binary(t), "infer", "--url", server.URL, "tiny", "-", "-p", "max_new_tokens=24", "-p", "colour=1")
		var notes strings.Builder
		command.Stdin, command.Stderr = strings.NewReader(want[0].Prompt), &notes
		printed, err := command.Output()
		require.NoError(t, err, notes.String())
		assert.Equal(t, want[0].Prompt+want[0].Text+"\n", string(printed))
		assert.Contains(t, notes.String(), `unknown parameter "colour"`)
	})

	assert.NoError(t, server.Stop())
}

func TestServeRefusesWithTheCauseAndTheFix(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	takenPort := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)

	for name, c := range map[string]struct {
		args     []string
		variable string
		want     string
	}{
		"a port in use":   {args: []string{"--grpc_port", takenPort}, want: "choose another --grpc-port"},
		"a bad size":      {args: []string{"--max-memory", "lots"}, want: "want a size such as"},
		"a bad variable":  {variable: "ORTSERVE_MAX_QUEUE=0", want: "ORTSERVE_MAX_QUEUE"},
		"a bad dtype":     {args: []string{"--dtype", "fp64"}, want: `dtype "fp64" is not supported`},
		"too little room": {args: []string{"--max-memory", "1KiB"}, want: "--max-memory"},
		"a wrong library": {args: []string{"--ort-lib", filepath.Join(t.TempDir(), "none.so")}, want: "none.so"},
	} {
		t.Run(name, func(t *testing.T) {
			command := servertest.Command(t, append(c.args, tinyModels+"llama")...)
			command.Env = append(os.Environ(), c.variable)
			output, err := command.CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(output), c.want)
		})
	}
}

func TestFlagsBeatVariablesWhichBeatMLServerSettings(t *testing.T) {
	command := servertest.Command(t, "--threads=1", exampleModels+"iris")
	command.Env = append(os.Environ(), "ORTSERVE_THREADS=2", "ORTSERVE_MAX_MEMORY=3Gi", "MLSERVER_HTTP_PORT=1",
		"MLSERVER_SERVER_NAME=renamed", "ORTSERVE_METRICS_PATH=tcp://127.0.0.1:8082")
	server := servertest.Launch(t, command)
	assert.Contains(t, server.Log(), "threads=1 max_memory=3.0GiB")
	assert.NotEqual(t, "http://127.0.0.1:1", server.URL)
	metadata, err := server.REST.ServerMetadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "renamed", metadata.Name)
	assert.NotEmpty(t, server.Metrics(t))
}
