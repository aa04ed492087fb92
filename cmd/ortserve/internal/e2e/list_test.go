package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// run is what a command prints on standard output. It must succeed.
func (c *emptyCaches) run(args ...string) string {
	c.t.Helper()
	var log strings.Builder
	command := c.use(exec.Command(servertest.Binary(c.t), args...))
	command.Stderr = &log
	printed, err := command.Output()
	require.NoError(c.t, err, log.String())
	return string(printed)
}

// failure is all that a command prints. It must fail.
func (c *emptyCaches) failure(args ...string) string {
	c.t.Helper()
	printed, err := c.use(exec.Command(servertest.Binary(c.t), args...)).CombinedOutput()
	require.EqualError(c.t, err, "exit status 1", string(printed))
	return string(printed)
}

func printedJSON[T any](c *emptyCaches, args ...string) (value T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.run(append(args, "--json")...)), &value))
	return value
}

func TestListDescribesEachModelUnderTheKey(t *testing.T) {
	c := newEmptyCaches(t)
	broken := addModel(t, c.path("broken\x1b[2J"), "", "model.onnx", "no graph")
	server := c.launch("--api-key=secret", "--max-context=48", "broken="+broken, "tiny/llama", tinySeq2Seq+"t5", tinyEncoders+"sentences-mean", exampleModels+"iris")
	assert.Contains(t, c.failure("list", "--url", server.URL), "needs an API key")
	c.env = append(c.env, "ORTSERVE_API_KEY=secret", "ORTSERVE_URL="+server.URL)
	server.WaitFor(t, "the start-up loads", func() bool {
		return strings.Count(server.Log(), `msg="model loaded"`)+strings.Count(server.Log(), "level=ERROR") >= 5
	})

	table := c.run("list")
	for _, row := range []string{
		`NAME +VERSION +STATE +TASK +DEVICE +DTYPE +COMMIT +WEIGHTS +CACHE +CONTEXT +REASON`,
		`broken +- +UNAVAILABLE( +-){7} +model "broken" failed to load: .+`,
		`iris +- +READY +- +cpu +- +- +\S+KiB +- +- +-`,
		`llama +- +READY +text-generation +cpu +fp32 +1111111 +\S+KiB +- +48 +-`,
		`sentences-mean +- +READY +sentence-embeddings +cpu +fp32 +- +\S+KiB +- +\d+ +-`,
		`t5 +- +READY +text2text-generation +cpu +fp32 +- +\S+KiB +- +48\+48 +-`,
	} {
		assert.Regexp(t, "(?m)^"+row+"$", table)
	}
	assert.NotContains(t, table, "\x1b")
	models := printedJSON[[]v2.ModelDetails](c, "list")
	require.Len(t, models, 5)
	assert.EqualValues(t, len(readFile(t, exampleModels+"iris/model.onnx")), models[1].WeightBytes)
	assert.Equal(t, []string{"huggingface", "tiny/llama", strings.Repeat("1", 40)}, []string{models[2].Runtime, models[2].Source, models[2].Commit})

	index := func(body string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+"/v2/repository/index", body, "Authorization", "Bearer secret")
	}
	assert.Contains(t, index("").Body, `{"name":"llama","state":"READY","reason":""}`, "a stock client gets only the protocol's members")
	assert.Equal(t, http.StatusBadRequest, index(`{"details": "yes"}`).Status)

	snapshot := c.launch(filepath.Join(c.path("hub"), "models--tiny--llama"))
	snapshot.WaitFor(t, "the load", func() bool { return strings.Contains(snapshot.Log(), `msg="model loaded"`) })
	assert.Equal(t, models[2].Commit, printedJSON[[]v2.ModelDetails](c, "list", "--url", snapshot.URL)[0].Commit)
}

type pullReport map[string]struct {
	Checked bool
	Models  []runtimes.Need
}

func TestPullForetellsWhatTheServerIsCharged(t *testing.T) {
	c := newEmptyCaches(t)
	var config struct {
		Layers  int64 `json:"num_hidden_layers"`
		Heads   int64 `json:"num_attention_heads"`
		KVHeads int64 `json:"num_key_value_heads"`
		Width   int64 `json:"hidden_size"`
	}
	readJSON(t, tinyModels+"llama/config.json", &config)
	const floatBytes, keysAndValues = 4, 2
	tokenBytes := keysAndValues * config.Layers * config.KVHeads * config.Width / config.Heads * floatBytes

	pull := []string{"pull", tinyModels + "llama", "--max-context=64", "--max-sequences=3", "--prefix-cache-tokens=32"}
	report := printedJSON[pullReport](c, pull...)
	need := report["cpu"].Models[0]
	assert.Equal(t, []int64{(3*64 + 32) * tokenBytes, 64 * tokenBytes}, []int64{need.CacheBytes, need.SequenceBytes})
	assert.Equal(t, []bool{true, false}, []bool{report["cpu"].Checked, report["cuda"].Checked})
	assert.Contains(t, c.run(pull...), "never measured")
	assert.Contains(t, c.run("pull", exampleModels+"iris"), "[1] Its runs and any cache are not counted")

	// What it gives for one caller is the least budget that holds that context.
	for lacking, context := range []int{64, 32} {
		server := c.launch(tinyModels+"llama", fmt.Sprint("--max-memory=", need.WeightBytes+need.SequenceBytes-int64(lacking)))
		server.WaitReady(t)
		listed := printedJSON[[]v2.ModelDetails](c, "list", "--url", server.URL)[0]
		assert.Equal(t, need.WeightBytes, listed.WeightBytes)
		assert.Equal(t, context, listed.MaxTotalTokens)
	}
}
