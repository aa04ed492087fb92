package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// startCapped serves as in a container of 768 MiB, of which requests get 15% by default.
func startCapped(t *testing.T, args ...string) *servertest.Server {
	t.Setenv("GOMAXPROCS", "2") // Each thread's stack counts against the cap.
	server := servertest.Start(t, append([]string{"--max-request-memory=115MiB"}, args...)...)
	server.CapMemory(t, 768<<20)
	return server
}

// longContextModel can chat, and has a context of 131,072 tokens.
func longContextModel(t *testing.T) string {
	var config map[string]any
	readJSON(t, tinyModels+"llama/config.json", &config)
	config["max_position_embeddings"] = 1 << 17
	return addModel(t, t.TempDir(), tinyModels+"llama", "config.json", jsonOf(t, config), "chat_template.jinja", "{{ messages[0].content }}")
}

func copiesOf[T any](item T, count int) []T { return slices.Repeat([]T{item}, count) }

func scoringBody(prompts, rivals int) map[string]any {
	return map[string]any{"model": "gen", "prompt": copiesOf(copiesOf(70, 1000), prompts), "echo": true, "logprobs": rivals, "max_tokens": 0}
}

func endlessChat(more v2.Parameters) v2.Parameters {
	more["model"], more["ignore_eos"] = "gen", true
	more["messages"] = []any{map[string]any{"role": "user", "content": "Hi"}}
	return more
}

func assertOpenAIRefuses(t *testing.T, url string, body any, status int) {
	t.Helper()
	reply := callAPI(t, url, body)
	require.Equal(t, status, reply.Status)
	assert.Contains(t, reply.Body, "--max-request-memory")
}

// postUntilStopped keeps a call open, and gives a function that hangs up.
func postUntilStopped(t *testing.T, url string, body any) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(jsonOf(t, body)))
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			defer reply.Body.Close()
			assert.Equal(t, http.StatusOK, reply.StatusCode)
			<-ctx.Done()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func waitForSequences(t *testing.T, server *servertest.Server, count float64) {
	server.WaitFor(t, "the sequences", func() bool {
		metrics := server.Metrics(t)
		return metrics[`vllm:num_requests_running{model_name="gen"}`]+metrics[`vllm:num_requests_waiting{model_name="gen"}`] == count
	})
}

func TestRepliesThatCouldNeverFitAreRefused(t *testing.T) {
	server := startCapped(t, "gen="+tinyModels+"llama", "masks="+tinyEncoders+"bert-masks", "states="+tinyEncoders+"bert-states",
		"spans="+tinyEncoders+"bert-spans", "entails="+tinyEncoders+"xlm-roberta-entailment")
	for name, c := range map[string]struct {
		model      string
		texts      []string
		parameters v2.Parameters
		advice     string
	}{
		"rivals": {"gen", copiesOf("hi", 100), v2.Parameters{
			"do_sample": true, "num_return_sequences": 16, "top_n_tokens": 20, "max_new_tokens": 200, "ignore_eos": true,
		}, "top_n_tokens"},
		"echoes": {"gen", copiesOf(strings.Repeat("a", 2e6), 10), v2.Parameters{
			"truncate": 20, "do_sample": true, "num_return_sequences": 16, "return_full_text": true,
		}, "return_full_text"},
		"masks":  {"masks", copiesOf(strings.Repeat("[MASK] ", 30), 50), v2.Parameters{"top_k": 100000}, "top_k"},
		"states": {"states", copiesOf(strings.Repeat("a ", 90), 1024), nil, "shorter texts"},
		"labels": {"entails", copiesOf("a", 1024), v2.Parameters{"candidate_labels": strings.Repeat("a"+strings.Repeat(" ", 4000)+"a,", 8)}, "candidate_labels"},
	} {
		t.Run(name, func(t *testing.T) {
			for api, call := range tensorCalls(t, server) {
				err := call(textRequest(c.model, c.parameters, c.texts...))
				assert.ErrorContains(t, err, "--max-request-memory", api)
				assert.ErrorContains(t, err, c.advice, api)
			}
			callAPI(t, server.URL+"/models/"+c.model, map[string]any{"inputs": c.texts, "parameters": c.parameters}).
				Refused(t, http.StatusRequestEntityTooLarge, c.advice)
		})
	}
	assertOpenAIRefuses(t, server.URL+"/v1/completions", scoringBody(200, 20), http.StatusRequestEntityTooLarge)
	questions := copiesOf(map[string]any{"question": "a", "context": strings.Repeat("a ", 80)}, 1024)
	callAPI(t, server.URL+"/models/spans", map[string]any{"inputs": questions, "parameters": v2.Parameters{"top_k": 1000}}).
		Refused(t, http.StatusRequestEntityTooLarge, "top_k")

	// This is a batch of lm-eval's.
	assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/v1/completions", scoringBody(32, 1)).Status)
}

func TestRepliesOfEncodersAreCharged(t *testing.T) {
	server := servertest.Start(t, "--max-request-memory=512KiB",
		"embed="+tinyEncoders+"sentences-mean", "tags="+tinyEncoders+"bert-tokens", "labels="+tinyEncoders+"bert-sequence")
	for _, model := range []string{"embed", "tags", "labels"} {
		callAPI(t, server.URL+"/models/"+model, map[string]any{"inputs": copiesOf("a", 1024)}).
			Refused(t, http.StatusRequestEntityTooLarge, "the request and its reply")
		assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/models/"+model, map[string]any{"inputs": copiesOf("a", 32)}).Status, model)
	}
}

func TestRepliesShareTheBudget(t *testing.T) {
	server := startCapped(t, "gen="+longContextModel(t))
	url := server.URL + "/v1/chat/completions"
	// Either reply could take over half of the budget, though the second ends at once.
	stop := postUntilStopped(t, url, endlessChat(v2.Parameters{"max_tokens": 8000, "logprobs": true, "top_logprobs": 20}))
	waitForSequences(t, server, 1)
	second := endlessChat(v2.Parameters{"max_tokens": 8000, "logprobs": true, "top_logprobs": 20, "max_time": 0.001})
	assertOpenAIRefuses(t, url, second, http.StatusTooManyRequests)
	stop()
	server.WaitFor(t, "room", func() bool { return callAPI(t, url, second).Status == http.StatusOK })
}

func TestChatsWithNoLengthAreChargedAsTheyGrow(t *testing.T) {
	model := "gen=" + longContextModel(t)
	t.Run("hundreds fit", func(t *testing.T) {
		server := startCapped(t, model, "--max-sequences=1")
		for i := range 250 {
			postUntilStopped(t, server.URL+"/v1/chat/completions", endlessChat(v2.Parameters{"stream": i%2 == 0}))
		}
		waitForSequences(t, server, 250)
	})
	t.Run("one cannot outgrow the budget", func(t *testing.T) {
		server := servertest.Start(t, model, "--max-request-memory=8MiB")
		chat := endlessChat(v2.Parameters{"logprobs": true, "top_logprobs": 20})
		assertOpenAIRefuses(t, server.URL+"/v1/chat/completions", chat, http.StatusRequestEntityTooLarge)
	})
}

func TestTheSharedSideOfPairsIsTokenizedOnce(t *testing.T) {
	server := startCapped(t, "rank="+tinyEncoders+"bert-ranking", "entails="+tinyEncoders+"bart-entailment")
	for path, body := range map[string]func(shared string, others []string) any{
		"/models/rank/rerank": func(shared string, others []string) any {
			return map[string]any{"query": shared, "texts": others, "truncate": true}
		},
		"/models/entails": func(shared string, others []string) any {
			return map[string]any{"inputs": shared, "parameters": v2.Parameters{"candidate_labels": others, "truncate": true}}
		},
	} {
		timeOf := func(words, others int) time.Duration {
			began := time.Now()
			reply := callAPI(t, server.URL+path, body(strings.Repeat("mill ", words), copiesOf("a", others)))
			require.Equal(t, http.StatusOK, reply.Status, reply.Body)
			return time.Since(began)
		}
		// Cut to the model's length, both texts give it the same work.
		running, tokenizing, both := timeOf(200, 1000), timeOf(40000, 1), timeOf(40000, 1000)
		t.Logf("%s: %s to run, %s to tokenize, %s for both", path, running, tokenizing, both)
		assert.Less(t, both, 3*running+200*tokenizing, path)
	}
}

func rankRequest(queries, texts []string) *v2.InferRequest {
	return &v2.InferRequest{ModelName: "rank", Parameters: v2.Parameters{"truncate": true, "return_documents": true}, Inputs: []v2.Tensor{
		v2.NewBytesTensor("query", []int64{int64(len(queries))}, queries), v2.NewBytesTensor("texts", []int64{int64(len(texts))}, texts),
	}}
}

func TestADocumentThatEveryPairReturnsIsCharged(t *testing.T) {
	server := startCapped(t, "rank="+tinyEncoders+"bert-ranking")
	for api, call := range tensorCalls(t, server) {
		assert.ErrorContains(t, call(rankRequest(copiesOf("a", 1024), []string{strings.Repeat("mill ", 50000)})), "return_documents", api)
	}
}
