//go:build long

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// withTorch are the flags for a handler that assumes torch and transformers.
func withTorch(t testing.TB) []string {
	python := pinnedPython(t, "reference")
	return []string{"--trust-python", "--python", python}
}

func settingsFor(model string) string {
	return fmt.Sprintf(`{"parameters": {"extra": {"pretrained_model": %q}}}`, model)
}

func mustRun(t testing.TB, program string, args ...string) {
	t.Helper()
	printed, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, string(printed))
}

var flanPrompts = []string{
	"Translate to German: The house is wonderful, and the garden is full of flowers.",
	"Answer the question. Where is the Eiffel Tower?",
	"Summarize: The council met on Tuesday and voted to build a new bridge over the river, which will open in two years.",
	"Write a sentence about a dog that runs on a beach.",
}

func startBothFLANs(t testing.TB) *servertest.Server {
	return servertest.Start(t, append(withTorch(t), exampleHandlers+"flan-t5-hooks", exampleHandlers+"flan-t5-endpoint")...)
}

func TestTheTwoFLANExamplesAgree(t *testing.T) {
	server := startBothFLANs(t)
	bodies := []map[string]any{
		{"texts": flanPrompts},
		{"input": flanPrompts[0]},
		{"texts": flanPrompts[2], "parameters": map[string]any{"max_new_tokens": 5}},
		{"inputs": flanPrompts[:2], "parameters": map[string]any{"num_beams": 3, "num_return_sequences": 2}},
		{"inputs": flanPrompts[3], "parameters": map[string]any{"min_new_tokens": 30, "no_repeat_ngram_size": 2}},
		{"inputs": "Summarize: " + strings.Repeat("The river rose in the night and the town was flooded. ", 80)},
	}
	for _, prompt := range flanPrompts {
		bodies = append(bodies, map[string]any{"inputs": prompt})
	}
	for _, body := range bodies {
		want := postTo(t, server, "/models/flan-t5-endpoint", jsonOf(t, body))
		require.Equal(t, http.StatusOK, want.Status, want.Body)
		assert.Regexp(t, `^\{"outputs":\["\w`, want.Body)
		assert.Equal(t, want.Body, postTo(t, server, "/models/flan-t5-hooks", jsonOf(t, body)).Body)
	}
}

// Each handler's answer is checked against the same model on the engine.
func TestTorchAndCTranslate2HandlersAnswerOffline(t *testing.T) {
	const sentiment, embedding = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sentence-transformers/all-MiniLM-L6-v2"
	cache, binary := t.TempDir(), servertest.Binary(t)
	flags := append(withTorch(t), "--cache-dir", cache)
	// The Hub repository has its weights in several formats, and one is enough.
	torch := t.TempDir()
	mustRun(t, binary, "pull", sentiment, "--output", torch, "--cache-dir", cache)
	addModel(t, torch, "testdata/handlers/torch")
	translate := addModel(t, t.TempDir(), "testdata/handlers/ctranslate2")
	sources := []string{"torch=" + torch, "ctranslate2=" + translate, "sentiment=" + sentiment, "embedding=" + embedding}
	mustRun(t, binary, append(append([]string{"pull"}, sources...), flags...)...)

	converters, err := filepath.Glob(filepath.Join(cache, "python", "*", "bin", "ct2-transformers-converter"))
	require.NoError(t, err)
	require.Len(t, converters, 1, "only the handler with requirements has an environment")
	mustRun(t, converters[0], "--model", embedding, "--output_dir", filepath.Join(translate, "encoder"), "--copy_files", "tokenizer.json")

	command := servertest.Command(t, append(sources, flags...)...)
	command.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "PIP_NO_INDEX=1")
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	assert.NotContains(t, server.Log(), "installing")

	const body = `{"inputs": ["A lovely film.", "The plot was dull, and far too long."]}`
	ask := func(model string, reply any) {
		got := postTo(t, server, "/models/"+model+"/predict", body)
		require.NoError(t, json.Unmarshal([]byte(got.Body), reply), got.Body)
	}
	var labels [2][]struct {
		Label string
		Score float64
	}
	var vectors [2]struct{ Embeddings [][]float64 }
	ask("torch", &labels[0])
	ask("sentiment", &labels[1])
	ask("ctranslate2", &vectors[0])
	ask("embedding", &vectors[1])
	for i, label := range []string{"POSITIVE", "NEGATIVE"} {
		assert.Equal(t, label, labels[0][i].Label)
		assert.InDelta(t, labels[1][i].Score, labels[0][i].Score, 1e-4)
		require.Len(t, vectors[0].Embeddings[i], 384)
		assert.InDeltaSlice(t, vectors[1].Embeddings[i], vectors[0].Embeddings[i], 1e-4)
	}
}

// contender is one model's time for its share of a benchmark.
type contender struct {
	url   string
	spent time.Duration
}

const benchmarkClients = 16

// takeTurns has 16 clients each send each contender one body a round. The order
// rotates, so that a machine's drift falls on all alike.
func takeTurns(b *testing.B, contenders []contender, body func(client int) string) (requests float64) {
	round := func(url string) time.Duration {
		var clients errgroup.Group
		began := time.Now()
		for client := range benchmarkClients {
			clients.Go(func() error {
				reply, err := http.Post(url, "application/json", strings.NewReader(body(client)))
				if err != nil {
					return err
				}
				defer reply.Body.Close()
				text, err := io.ReadAll(reply.Body)
				if err == nil && reply.StatusCode != http.StatusOK {
					err = fmt.Errorf("%s: %s", reply.Status, text)
				}
				return err
			})
		}
		require.NoError(b, clients.Wait())
		return time.Since(began)
	}
	for _, c := range contenders {
		round(c.url)
	}
	for turn := 0; b.Loop(); turn++ {
		for i := range contenders {
			c := &contenders[(i+turn)%len(contenders)]
			c.spent += round(c.url)
		}
	}
	b.ReportMetric(0, "ns/op")
	return float64(b.N * benchmarkClients)
}

func BenchmarkHandlerFLAN(b *testing.B) {
	server := startBothFLANs(b)
	both := []contender{{url: server.URL + "/models/flan-t5-hooks"}, {url: server.URL + "/models/flan-t5-endpoint"}}
	requests := takeTurns(b, both, func(client int) string { return fmt.Sprintf(`{"inputs": %q}`, flanPrompts[client%len(flanPrompts)]) })
	b.ReportMetric(requests/both[0].spent.Seconds(), "hooks-req/s")
	b.ReportMetric(requests/both[1].spent.Seconds(), "endpoint-req/s")
	b.ReportMetric(both[1].spent.Seconds()/both[0].spent.Seconds(), "hooks/endpoint")
}

// benchmarkHooks leave the model the same work that it has without them.
const benchmarkHooks = `def preprocess(request):
    request["inputs"] = [" ".join(text.split()) for text in request["inputs"]]
    request["parameters"].setdefault("num_beams", 1)
    return request

def postprocess(outputs, request):
    return {"outputs": [output["generated_text"].strip() for output in outputs]}

def on_chunk(text, request):
    return text.replace("mill", "farm")
`

func BenchmarkHandlerHooks(b *testing.B) {
	const tokens = 32
	dir, settings := b.TempDir(), settingsFor("HuggingFaceTB/SmolLM2-135M-Instruct")
	addModel(b, filepath.Join(dir, "none"), "", "model-settings.json", settings)
	addModel(b, filepath.Join(dir, "starlark"), "", "model-settings.json", settings, "handler.star", benchmarkHooks)
	addModel(b, filepath.Join(dir, "python"), "", "model-settings.json", settings, "handler.py", benchmarkHooks)
	server := servertest.Start(b, dir, "--trust-python")
	for _, streams := range []bool{false, true} {
		b.Run(fmt.Sprintf("stream=%t", streams), func(b *testing.B) {
			all := []contender{{url: server.URL + "/models/none"}, {url: server.URL + "/models/starlark"}, {url: server.URL + "/models/python"}}
			requests := takeTurns(b, all, func(client int) string {
				return fmt.Sprintf(`{"inputs": "%d years ago the old mill stood", "stream": %t, "parameters": {"min_new_tokens": %d, "max_new_tokens": %[3]d}}`,
					client+10, streams, tokens)
			})
			b.ReportMetric(requests*tokens/all[0].spent.Seconds(), "none-tok/s")
			b.ReportMetric(all[0].spent.Seconds()/all[1].spent.Seconds(), "starlark/none")
			b.ReportMetric(all[0].spent.Seconds()/all[2].spent.Seconds(), "python/none")
		})
	}
}
