package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

var addModel = servertest.AddModel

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

// callAPI sends a string as it is and anything else as JSON, labelled as curl -d
// labels it. With no body it is a GET.
func callAPI(t *testing.T, url string, body any) servertest.Reply {
	t.Helper()
	method := http.MethodPost
	text, isText := body.(string)
	if body == nil {
		method = http.MethodGet
	} else if !isText {
		text = jsonOf(t, body)
	}
	return servertest.Send(t, method, url, text, "Content-Type", "application/x-www-form-urlencoded")
}

func apiValue[T any](t *testing.T, reply servertest.Reply) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	require.NoError(t, json.Unmarshal([]byte(reply.Body), &value), reply.Body)
	return value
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
