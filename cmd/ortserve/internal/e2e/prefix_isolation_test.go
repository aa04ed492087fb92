package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestKeptPrefixesBelongToAKeyAndASalt(t *testing.T) {
	const ownParameters = `def preprocess(request):
    return {"inputs": request["inputs"], "parameters": {"max_new_tokens": 1}}
`
	keys := addModel(t, t.TempDir(), tinyModels+"llama", "keys", "alpha\nbravo\n", "handler.star", ownParameters)
	server := servertest.Start(t, "--threads=1", "--api-key-file", keys+"/keys", "--default-model=m", "m="+tinyChatModel(t), "hooked="+keys)
	type caller func(t *testing.T, key, salt, prompt string)
	post := func(route, body string) caller {
		return func(t *testing.T, key, salt, prompt string) {
			body := strings.NewReplacer("PROMPT", jsonOf(t, prompt), "SALT", `"max_tokens": 1, "cache_salt": `+jsonOf(t, salt)).Replace(body)
			reply := servertest.Send(t, http.MethodPost, server.URL+route, body, "Authorization", "Bearer "+key)
			require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		}
	}
	overGRPC := func(streams bool) caller {
		return func(t *testing.T, key, salt, prompt string) {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+key)
			request := textRequest("m", v2.Parameters{"max_new_tokens": int64(1), "cache_salt": salt}, prompt)
			if streams {
				require.NoError(t, server.GRPC.InferStream(ctx, request, func(*v2.InferResponse) error { return nil }))
			} else {
				_, err := server.GRPC.Infer(ctx, request)
				require.NoError(t, err)
			}
		}
	}
	const chat = `{"model": "m", "messages": [{"role": "user", "content": PROMPT}], SALT`
	var sought float64
	total := func(name string) (sum float64) {
		for series, value := range server.Metrics(t) {
			if strings.HasPrefix(series, name+"{") {
				sum += value
			}
		}
		return sum
	}
	for name, call := range map[string]caller{
		"infer":       post("/v2/models/m/infer", `{"inputs": [{"name": "inputs", "datatype": "BYTES", "shape": [1], "data": [PROMPT]}], "parameters": {SALT}}`),
		"generate":    post("/v2/models/m/generate_stream", `{"text_input": PROMPT, "parameters": {SALT}}`),
		"TGI":         post("/generate", `{"inputs": PROMPT, "parameters": {SALT}}`),
		"Endpoints":   post("/", `{"inputs": PROMPT, "parameters": {SALT}}`),
		"completions": post("/v1/completions", `{"model": "m", "prompt": PROMPT, SALT}`),
		"chat":        post("/v1/chat/completions", chat+"}"),
		"tools":       post("/v1/chat/completions", chat+`, "tools": [{"type": "function", "function": {"name": "f"}}]}`),
		"responses":   post("/v1/responses", `{"model": "m", "input": PROMPT, SALT}`),
		"messages":    post("/v1/messages", chat+"}"),
		"hook":        post("/v1/completions", `{"model": "hooked", "prompt": PROMPT, SALT}`),
		"gRPC":        overGRPC(false),
		"gRPC stream": overGRPC(true),
	} {
		t.Run(name, func(t *testing.T) {
			reused := func(key, salt string) float64 {
				before := total("vllm:prefix_cache_hits")
				call(t, key, salt, strings.Repeat(name+"|7", 30))
				server.WaitFor(t, "the prompt to be counted", func() bool { return total("vllm:prefix_cache_queries") > sought })
				sought = total("vllm:prefix_cache_queries")
				return total("vllm:prefix_cache_hits") - before
			}
			reused("alpha", name)
			assert.Zero(t, reused("bravo", name), "another key")
			assert.Zero(t, reused("alpha", name+"2"), "another salt")
			assert.Greater(t, reused("alpha", name), 64.0)
			assert.Greater(t, reused("bravo", name), 64.0)
		})
	}
}

// hitCounter's function waits for the model m to count a prompt, and tells how many of its tokens were reused.
func hitCounter(t *testing.T, server *servertest.Server) func() float64 {
	var sought, hits float64
	return func() float64 {
		before, hitsBefore := sought, hits
		server.WaitFor(t, "the prompt to be counted", func() bool {
			metrics := server.Metrics(t)
			sought, hits = metrics[`vllm:prefix_cache_queries{model_name="m"}`], metrics[`vllm:prefix_cache_hits{model_name="m"}`]
			return sought > before
		})
		return hits - hitsBefore
	}
}

func TestAGuessDoesNotMeetTheKeptPromptOfAHook(t *testing.T) {
	const defaultSystem = `def preprocess(request):
    if "messages" in request and request["messages"][0]["role"] != "system":
        request["messages"].insert(0, {"role": "system", "content": "7|" * 60})
    return request`
	server := servertest.Start(t, "--threads=1", "--hook-timeout=1h", "m="+addModel(t, t.TempDir(), tinyModels+"llama",
		"handler.star", defaultSystem, "chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}"))
	newHits := hitCounter(t, server)
	hitsAfter := func(route, body string) float64 {
		require.Equal(t, http.StatusOK, postTo(t, server, route, `{"model": "m", "max_tokens": 1, "add_special_tokens": false, `+body+"}").Status)
		return newHits()
	}
	const chat = `"messages": [{"role": "user", "content": "a"}]`
	guess := jsonOf(t, strings.Repeat("7|", 20))
	for route, body := range map[string]string{
		"/v1/completions":      `"prompt": ` + guess,
		"/v1/chat/completions": `"messages": [{"role": "system", "content": ` + guess + "}]",
	} {
		salt := `, "cache_salt": "` + route + `"` // It keeps one guess from meeting the other.
		hitsAfter("/v1/chat/completions", chat+salt)
		assert.Zero(t, hitsAfter(route, body+salt))
		assert.Greater(t, hitsAfter("/v1/chat/completions", chat+salt), 64.0)
	}
}

func TestAGuessDoesNotMeetTheKeptPromptOfAnEnsemblesStep(t *testing.T) {
	dir := layOut(t, map[string]string{"chain/config.pbtxt": ensembleOf(
		`input { name: "text_inputs" data_type: TYPE_STRING dims: -1 } output { name: "text" data_type: TYPE_STRING dims: -1 }`,
		"m text_inputs=text_inputs -> generated_text=text")})
	server := servertest.Start(t, "--threads=1", "m="+tinyModels+"llama", dir)
	newHits := hitCounter(t, server)
	hitsAfter := func(model string) float64 {
		_, err := server.REST.Infer(t.Context(), textRequest(model, v2.Parameters{"max_new_tokens": int64(1)}, strings.Repeat("7|", 50)))
		require.NoError(t, err)
		return newHits()
	}
	hitsAfter("chain")
	assert.Greater(t, hitsAfter("chain"), 64.0, "the step again")
	assert.Zero(t, hitsAfter("m"), "a direct call")
}
