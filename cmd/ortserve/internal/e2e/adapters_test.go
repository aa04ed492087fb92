package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// Each of these adapters names tiny/llama as its base.
const tinyAdapters = moduleRoot + "runtimes/huggingface/testdata/adapters/"

// adapterOf is the source of an adapter, named adapter, for the tiny Llama in a folder or under that folder's name.
func adapterOf(t *testing.T, base string) string {
	base, err := filepath.Abs(base)
	require.NoError(t, err)
	options := strings.Replace(string(readFile(t, tinyAdapters+"llama/adapter_config.json")), "tiny/llama", base, 1)
	return "adapter=" + addModel(t, t.TempDir(), tinyAdapters+"llama", "adapter_config.json", options)
}

// storedTokens are what PEFT, or transformers for a whole model, continues the first test prompt with.
func storedTokens(t *testing.T, folder string) []int {
	var stored []struct{ Tokens []int }
	readJSON(t, folder+"/expected.json", &stored)
	return stored[0].Tokens
}

// generatedTokens is nil for a refusal.
func generatedTokens(t *testing.T, server *servertest.Server, prefix, more string) (ids []int) {
	body := `{"inputs": "The old mill stood", "parameters": {"max_new_tokens": 24, "details": true` + more + `}}`
	var reply struct {
		Details struct{ Tokens []struct{ ID int } }
	}
	assert.NoError(t, json.Unmarshal([]byte(postTo(t, server, prefix+"/generate", body).Body), &reply))
	for _, token := range reply.Details.Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

func parentsOf(t *testing.T, server *servertest.Server) map[string]string {
	parents := map[string]string{}
	for _, card := range apiValue[struct{ Data []struct{ ID, Parent string } }](t, callAPI(t, server.URL+"/v1/models", nil)).Data {
		parents[card.ID] = card.Parent
	}
	return parents
}

func TestAdaptersLoadSwapAndUnloadUnderTraffic(t *testing.T) {
	repository := t.TempDir()
	add := func(name, from string) {
		require.NoError(t, os.CopyFS(filepath.Join(repository, name), os.DirFS(from)))
	}
	add("llama", tinyModels+"llama")
	add("first", tinyAdapters+"llama")
	server := servertest.Start(t, repository)
	base, first, second := storedTokens(t, tinyModels+"llama"), storedTokens(t, tinyAdapters+"llama"), storedTokens(t, tinyAdapters+"llama-patterns")
	load := func(name, path string, inPlace bool) servertest.Reply {
		return postTo(t, server, "/v1/load_lora_adapter", jsonOf(t, map[string]any{"lora_name": name, "lora_path": path, "load_inplace": inPlace}))
	}
	requireReply := func(reply servertest.Reply, status int, text string) {
		t.Helper()
		require.Equal(t, status, reply.Status, reply.Body)
		require.Contains(t, reply.Body, text)
	}

	assert.Equal(t, map[string]string{"llama": "", "first": "llama"}, parentsOf(t, server))
	assert.Equal(t, base, generatedTokens(t, server, "", ""))
	assert.Equal(t, first, generatedTokens(t, server, "", `, "adapter_id": "first"`))
	requireReply(postTo(t, server, "/v1/completions", `{"model": "first", "prompt": "T", "max_tokens": 2}`), http.StatusOK, `"model":"first"`)
	requireReply(load("tuned", filepath.Join(repository, "first"), false), http.StatusOK, "Success: LoRA adapter 'tuned' added")

	var stop atomic.Bool
	var callers sync.WaitGroup
	endTraffic := func() { stop.Store(true); callers.Wait() }
	defer endTraffic()
	for name, allowed := range map[string][][]int{"llama": {base}, "first": {first}, "tuned": {first, second}} {
		callers.Go(func() {
			for isRight := true; isRight && !stop.Load(); {
				isRight = assert.Contains(t, allowed, generatedTokens(t, server, "/models/"+name, ""), name)
			}
		})
	}
	server.WaitFor(t, "a running adapter in the gauge", func() bool {
		for series := range server.Metrics(t) {
			if strings.HasPrefix(series, "vllm:lora_requests_info") && strings.Contains(series, `running_lora_adapters="first`) {
				return true
			}
		}
		return false
	})
	add("second", tinyAdapters+"llama-patterns")
	requireReply(load("tuned", filepath.Join(repository, "second"), false), http.StatusBadRequest, "set load_inplace")
	requireReply(load("tuned", filepath.Join(repository, "second"), true), http.StatusOK, "added")
	assert.Equal(t, second, generatedTokens(t, server, "/models/tuned", ""))

	// A new copy of the base takes its adapters along.
	require.NoError(t, os.WriteFile(filepath.Join(repository, "llama", "notes.txt"), nil, 0o644))
	requireReply(postTo(t, server, "/v2/repository/models/llama/load", ""), http.StatusOK, "")
	server.WaitFor(t, "the adapters to follow", func() bool { return strings.Count(server.Log(), "replaced=true") >= 4 })
	endTraffic()
	assert.NotContains(t, server.Log(), "merged")

	requireReply(load("outside", tinyAdapters+"llama-default", false), http.StatusNotFound, "among the server's sources")
	requireReply(load("whole", filepath.Join(repository, "llama"), false), http.StatusBadRequest, "not an adapter")
	requireReply(load("llama", filepath.Join(repository, "first"), true), http.StatusBadRequest, "another model")
	requireReply(load("../up", filepath.Join(repository, "first"), false), http.StatusBadRequest, "cannot be used")
	requireReply(postTo(t, server, "/v1/unload_lora_adapter", `{"lora_name": "llama"}`), http.StatusNotFound, "no adapter")
	requireReply(postTo(t, server, "/v1/unload_lora_adapter", `{"lora_name": "tuned"}`), http.StatusOK, "removed")
	assert.Equal(t, map[string]string{"llama": "", "first": "llama"}, parentsOf(t, server))

	requireReply(postTo(t, server, "/v2/repository/models/llama/unload", ""), http.StatusOK, "")
	assert.Equal(t, first, generatedTokens(t, server, "/models/first", ""))
	assert.Nil(t, generatedTokens(t, server, "", ""), "a route with no name does not fall to an adapter")
}

func TestAnAdapterIDPassesNoHook(t *testing.T) {
	base := addModel(t, t.TempDir(), tinyModels+"llama", "handler.star", "def preprocess(request):\n    return request\n")
	server := servertest.Start(t, "guarded="+base, adapterOf(t, base))
	for _, prefix := range []string{"", "/models/guarded"} {
		reply := postTo(t, server, prefix+"/generate", `{"inputs": "T", "parameters": {"adapter_id": "adapter"}}`)
		assert.Contains(t, reply.Body, "this model has a handler", prefix)
	}
	assert.Equal(t, storedTokens(t, tinyAdapters+"llama"), generatedTokens(t, server, "/models/adapter", ""))
}

func TestAnAdapterLoadsItsBaseFromTheHub(t *testing.T) {
	command := servertest.Command(t, "--disable-load-api", "tuned="+tinyAdapters+"llama")
	command.Env = append(os.Environ(), "HF_ENDPOINT="+newTinyHub(t).URL, "HF_HOME="+t.TempDir(), "HF_HUB_CACHE="+t.TempDir(), "HF_HUB_OFFLINE=0")
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	assert.Equal(t, map[string]string{"llama": "", "tuned": "llama"}, parentsOf(t, server))
	assert.Equal(t, storedTokens(t, tinyAdapters+"llama"), generatedTokens(t, server, "", ""))
	assert.NotContains(t, server.Log(), "merged")
	for _, action := range []string{"load", "unload"} {
		reply := postTo(t, server, fmt.Sprintf("/v1/%s_lora_adapter", action), `{"lora_name": "tuned", "lora_path": "x"}`)
		assert.Equal(t, http.StatusForbidden, reply.Status, reply.Body)
	}
}
