package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// testdata/pulled is what `ortserve pull --output` wrote at commit 56259df. Users
// keep such folders, so change nothing in it.
func TestAFolderThatAnEarlierReleaseWroteStillServes(t *testing.T) {
	servertest.Need(t, "python3")
	server := servertest.Start(t, "--trust-python", "testdata/pulled")
	assert.NotContains(t, server.Log(), "level=WARN")
	index, err := server.REST.RepositoryIndex(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, []v2.IndexEntry{
		{Name: "embedder", State: v2.StateReady}, {Name: "iris", Version: "1", State: v2.StateReady}, {Name: "writer", Version: "v1", State: v2.StateReady},
	}, index)

	t.Run("a generator with defaults and Starlark hooks", func(t *testing.T) {
		want := tinyContinuations(t, "llama")[0]
		reply := callAPI(t, server.URL+"/models/writer", map[string]any{"inputs": strings.TrimPrefix(want.Prompt, "The old ")})
		assert.Equal(t, map[string]string{"story": want.Text}, apiValue[map[string]string](t, reply))
	})
	t.Run("an embedder with a Python hook", func(t *testing.T) {
		var cases []pipelineCase
		readJSON(t, tinyEncoders+"sentences-mean/expected.json", &cases)
		reply := callAPI(t, server.URL+"/models/embedder", map[string]any{"inputs": cases[0].Inputs["text_inputs"]})
		assert.Empty(t, cmp.Diff(cases[0].Output, apiValue[[]any](t, reply), cmpopts.EquateApprox(0, 1e-4)))
		callAPI(t, server.URL+"/models/embedder", `{"inputs": "secret"}`).Refused(t, http.StatusForbidden, "not that text")
	})
	t.Run("a graph in Triton's layout", func(t *testing.T) {
		reply := postTo(t, server, "/v2/models/iris/infer", `{"inputs": [{"name": "X", "datatype": "FP32", "shape": [1, 4], "data": [6.3, 3.3, 6.0, 2.5]}]}`)
		assert.Contains(t, reply.Body, `"data":[2]`)
		config, err := server.REST.ModelConfig(t.Context(), "iris", "")
		require.NoError(t, err)
		assert.Equal(t, 8, config.MaxBatchSize)
	})
}
