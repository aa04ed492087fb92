package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

var addModel = servertest.AddModel

// withModelFiles copies a model's folder, and adds or replaces some files.
func withModelFiles(t *testing.T, model string, files map[string]string) (dir string) {
	t.Helper()
	dir = addModel(t, t.TempDir(), model)
	for name, content := range files {
		addModel(t, dir, "", name, content)
	}
	return dir
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func readJSON(t testing.TB, path string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(readFile(t, path), into), path)
}

// tinyContinuations are transformers' 24 greedy tokens after each test prompt.
func tinyContinuations(t testing.TB, model string) (stored []struct{ Prompt, Text string }) {
	readJSON(t, tinyModels+model+"/expected.json", &stored)
	return stored
}

// apiReply is a whole HTTP reply.
type apiReply struct {
	status int
	header http.Header
	body   string
}

// callAPI sends a string as it is and anything else as JSON, labelled as curl -d
// labels it. With no body it is a GET.
func callAPI(t *testing.T, url string, body any) apiReply {
	t.Helper()
	method := http.MethodPost
	text, isText := body.(string)
	if body == nil {
		method = http.MethodGet
	} else if !isText {
		text = jsonOf(t, body)
	}
	reply := servertest.Send(t, method, url, text, "Content-Type", "application/x-www-form-urlencoded")
	return apiReply{reply.Status, reply.Header, reply.Body}
}

func apiValue[T any](t *testing.T, reply apiReply) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, reply.status, reply.body)
	require.NoError(t, json.Unmarshal([]byte(reply.body), &value), reply.body)
	return value
}

// refused returns the error's type, if it has one.
func (r apiReply) refused(t *testing.T, status int, cause string) string {
	t.Helper()
	var failure struct {
		Error string
		Type  string `json:"error_type"`
	}
	require.NoError(t, json.Unmarshal([]byte(r.body), &failure), r.body)
	assert.Equal(t, status, r.status, r.body)
	assert.Contains(t, failure.Error, cause)
	return failure.Type
}

func postTo(t testing.TB, server *servertest.Server, path, body string) servertest.Reply {
	t.Helper()
	return servertest.Send(t, http.MethodPost, server.URL+path, body)
}

func jsonOf(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// waitForMetric is for what is counted only after the caller has its reply.
func waitForMetric(t *testing.T, server *servertest.Server, series string, want float64) {
	t.Helper()
	server.WaitFor(t, series, func() bool {
		value, found := server.Metrics(t)[series]
		return found && value == want
	})
}

func textRequest(model string, parameters v2.Parameters, texts ...string) *v2.InferRequest {
	return &v2.InferRequest{
		ModelName:  model,
		Parameters: parameters,
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{1}, texts)},
	}
}

func outputStrings(t testing.TB, reply *v2.InferResponse, name string) []string {
	t.Helper()
	for _, output := range reply.Outputs {
		if output.Name == name {
			values, err := output.Strings()
			require.NoError(t, err)
			return values
		}
	}
	require.FailNow(t, "the reply lacks an output", name)
	return nil
}
