package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const logprobTolerance = 1e-3

// storedLogprobs is written by testdata/make_logprobs.py.
type storedLogprobs struct {
	Prompt, Text string
	PromptIDs    []int    `json:"prompt_ids"`
	ByteOffsets  [][2]int `json:"byte_offsets"`
	Prefill      []*float64
	PrefillBest  []float64 `json:"prefill_best"`
	IDs          []int
	Logprobs     []float64
	TopLogprobs  [][]float64 `json:"top_logprobs"`
}

func readLogprobs(t *testing.T, model string) (stored []storedLogprobs) {
	t.Helper()
	readJSON(t, "testdata/logprobs/"+model+".json", &stored)
	return stored
}

type tgiToken struct {
	ID      int
	Text    string
	Logprob *float64
	Special bool
}

type tgiDetails struct {
	Text            string `json:"generated_text"`
	FinishReason    string `json:"finish_reason"`
	GeneratedTokens int    `json:"generated_tokens"`
	InputLength     int    `json:"input_length"`
	Seed            *uint64
	Prefill, Tokens []tgiToken
	TopTokens       [][]tgiToken `json:"top_tokens"`
	BestOfSequences []tgiDetails `json:"best_of_sequences"`
}

// tgiReply is a reply, or an event.
type tgiReply struct {
	Text      *string `json:"generated_text"`
	Details   *tgiDetails
	Index     int
	Token     tgiToken
	TopTokens []tgiToken `json:"top_tokens"`
}

func tgiLogprobs(tokens []tgiToken) (logprobs []float64) {
	for _, token := range tokens {
		logprobs = append(logprobs, *token.Logprob)
	}
	return logprobs
}

func tgiIDs(tokens []tgiToken) (ids []int) {
	for _, token := range tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

func tgiBody(prompt, parameters string) string {
	inputs, _ := json.Marshal(prompt)
	return fmt.Sprintf(`{"inputs": %s, "parameters": {%s}}`, inputs, parameters)
}

// tgiEvents also joins the text as a client does.
func tgiEvents(t *testing.T, reply servertest.Reply) (events []tgiReply, joined string) {
	t.Helper()
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	require.Equal(t, "text/event-stream", reply.Header.Get("Content-Type"))
	for line := range strings.SplitSeq(strings.TrimSuffix(reply.Body, "\n\n"), "\n\n") {
		var event tgiReply
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &event), line)
		events = append(events, event)
		require.Len(t, events, event.Index)
		if !event.Token.Special {
			joined += event.Token.Text
		}
	}
	for _, event := range events[:len(events)-1] {
		require.Nil(t, event.Text)
		require.Nil(t, event.Details)
	}
	return events, joined
}

func (want storedLogprobs) checkPrefill(t *testing.T, prefill []tgiToken) (worst float64) {
	t.Helper()
	require.Equal(t, want.PromptIDs, tgiIDs(prefill))
	for i, token := range prefill {
		require.Equal(t, want.Prefill[i] == nil, token.Logprob == nil, "token %d", i)
		if token.Logprob != nil {
			assert.InDelta(t, *want.Prefill[i], *token.Logprob, logprobTolerance)
			worst = max(worst, math.Abs(*want.Prefill[i]-*token.Logprob))
		}
	}
	return worst
}

func checkLogprobs(t *testing.T, server *servertest.Server, model string) {
	url, worst := server.URL+"/models/"+model, 0.0
	for _, want := range readLogprobs(t, model) {
		const parameters = `"max_new_tokens": 12, "top_n_tokens": 3, "details": true`
		whole := callAPI(t, url+"/generate", tgiBody(want.Prompt, parameters+`, "decoder_input_details": true`))
		reply := apiValue[tgiReply](t, whole)
		assert.Equal(t, want.Text, *reply.Text)
		assert.Nil(t, reply.Details.Seed)
		assert.Equal(t, len(want.IDs), reply.Details.GeneratedTokens)
		assert.Equal(t, strconv.Itoa(len(want.PromptIDs)), whole.Header.Get("X-Prompt-Tokens"))
		assert.Equal(t, strconv.Itoa(len(want.IDs)), whole.Header.Get("X-Generated-Tokens"))
		worst = max(worst, want.checkPrefill(t, reply.Details.Prefill))
		require.Equal(t, want.IDs, tgiIDs(reply.Details.Tokens))

		events, joined := tgiEvents(t, callAPI(t, url+"/generate_stream", tgiBody(want.Prompt, parameters)))
		require.Len(t, events, len(want.IDs))
		last := events[len(events)-1]
		assert.Equal(t, want.Text, joined)
		assert.Equal(t, want.Text, *last.Text)
		assert.Equal(t, tgiDetails{FinishReason: reply.Details.FinishReason, GeneratedTokens: len(want.IDs), InputLength: len(want.PromptIDs)}, *last.Details)
		for i, event := range events {
			for _, token := range []tgiToken{reply.Details.Tokens[i], event.Token} {
				assert.InDelta(t, want.Logprobs[i], *token.Logprob, logprobTolerance)
				worst = max(worst, math.Abs(want.Logprobs[i]-*token.Logprob))
			}
			assert.InDeltaSlice(t, want.TopLogprobs[i], tgiLogprobs(reply.Details.TopTokens[i]), logprobTolerance)
			assert.InDeltaSlice(t, want.TopLogprobs[i], tgiLogprobs(event.TopTokens), logprobTolerance)
		}

		spans := apiValue[[]struct{ ID, Start, Stop int }](t, callAPI(t, url+"/tokenize", map[string]any{"inputs": want.Prompt}))
		require.Len(t, spans, len(want.PromptIDs))
		for i, span := range spans {
			assert.Equal(t, want.PromptIDs[i], span.ID)
			assert.Equal(t, want.ByteOffsets[i], [2]int{span.Start, span.Stop})
		}

		for _, client := range []v2.Service{server.REST, server.GRPC} {
			same, err := client.Infer(t.Context(), textRequest(model, v2.Parameters{"max_new_tokens": 12, "return_full_text": false}, want.Prompt))
			require.NoError(t, err)
			assert.Equal(t, []string{want.Text}, outputStrings(t, same, "generated_text"))
		}
	}
	t.Logf("the largest difference in a log-probability is %.1e", worst)
}

func TestTGIsLogprobsMatchTransformers(t *testing.T) {
	server := servertest.Start(t, "tiny-gpt2="+tinyModels+"gpt2", "tiny-llama="+tinyModels+"llama", "tiny-flan-t5="+tinySeq2Seq+"flan-t5")
	for _, model := range []string{"tiny-gpt2", "tiny-llama", "tiny-flan-t5"} {
		t.Run(model, func(t *testing.T) { checkLogprobs(t, server, model) })
	}
}

func TestTGI(t *testing.T) {
	// TGI takes only the end token from this file.
	dir := addModel(t, t.TempDir(), tinyModels+"gpt2",
		"generation_config.json", `{"eos_token_id": 1, "do_sample": true, "top_k": 1, "repetition_penalty": 9, "max_new_tokens": 3}`,
	)
	server := servertest.Start(t, "--max-context=48", "gpt2="+dir)
	want := readLogprobs(t, "tiny-gpt2")[0]
	generate := func(t *testing.T, parameters string) tgiReply {
		return apiValue[tgiReply](t, callAPI(t, server.URL+"/generate", tgiBody(want.Prompt, parameters)))
	}
	const twelve = `"max_new_tokens": 12, "details": true, `

	t.Run("defaults", func(t *testing.T) {
		reply := generate(t, `"details": true`)
		assert.Equal(t, want.IDs, tgiIDs(reply.Details.Tokens)[:12])
		assert.Equal(t, 48-len(want.PromptIDs), reply.Details.GeneratedTokens)
		assert.Equal(t, []tgiToken{}, reply.Details.Prefill)
		assert.Nil(t, generate(t, ``).Details)

		root := apiValue[[]tgiReply](t, callAPI(t, server.URL, map[string]any{"inputs": want.Prompt}))
		assert.Equal(t, want.Prompt+*reply.Text, *root[0].Text)
		// With no parameters at all, TGI samples.
		bare := apiValue[tgiReply](t, callAPI(t, server.URL+"/generate", map[string]any{"inputs": want.Prompt}))
		assert.NotEqual(t, *reply.Text, *bare.Text)
	})
	t.Run("sampling", func(t *testing.T) {
		for _, greedy := range []string{
			`"temperature": 0`, `"temperature": 1`, `"top_p": 1.0`, `"top_k": 0`, `"temperature": 0, "top_p": 0.5, "do_sample": false`,
			`"temperature": null, "best_of": 1, "watermark": false, "grammar": null, "adapter_id": null, "stop": []`,
		} {
			reply := generate(t, twelve+greedy)
			assert.Equal(t, want.Text, *reply.Text, greedy)
			assert.Nil(t, reply.Details.Seed, greedy)
		}
		for _, sampled := range []string{`"do_sample": true`, `"temperature": 100`, `"top_k": 200, "do_sample": false`, `"typical_p": 0.9`} {
			reply := generate(t, twelve+sampled)
			require.NotNil(t, reply.Details.Seed, sampled)
			assert.Equal(t, reply, generate(t, fmt.Sprintf(`%s%s, "seed": %d`, twelve, sampled, *reply.Details.Seed)), sampled)
			assert.NotEqual(t, want.Text, *generate(t, twelve+sampled+`, "seed": 1`).Text, sampled)
		}
		assert.Equal(t, want.Text, *generate(t, twelve+`"temperature": 0.001, "seed": 1`).Text)
	})
	t.Run("best_of", func(t *testing.T) {
		mean := func(d tgiDetails) (sum float64) {
			for _, logprob := range tgiLogprobs(d.Tokens) {
				sum += logprob / float64(len(d.Tokens))
			}
			return sum
		}
		reply := generate(t, twelve+`"do_sample": true, "best_of": 4, "seed": 3`)
		require.Len(t, reply.Details.BestOfSequences, 3)
		for _, other := range reply.Details.BestOfSequences {
			assert.Greater(t, mean(*reply.Details), mean(other))
			assert.NotEqual(t, *reply.Text, other.Text)
		}
		assert.Equal(t, tgiReply{Text: reply.Text}, generate(t, `"max_new_tokens": 12, "do_sample": true, "best_of": 4, "seed": 3`))
	})
	t.Run("a stop string is kept", func(t *testing.T) {
		require.True(t, strings.HasPrefix(want.Text, " shellsing"))
		body := tgiBody(want.Prompt, twelve+`"stop": ["sin"], "return_full_text": true`)
		reply := apiValue[tgiReply](t, callAPI(t, server.URL+"/generate", body))
		assert.Equal(t, want.Prompt+" shellsin", *reply.Text)
		assert.Equal(t, "stop_sequence", reply.Details.FinishReason)
		events, joined := tgiEvents(t, callAPI(t, server.URL, strings.Replace(body, "{", `{"stream": true,`, 1)))
		assert.Equal(t, " shellsin", joined)
		assert.Equal(t, reply.Text, events[len(events)-1].Text)
	})
	t.Run("truncate keeps the start token and the end", func(t *testing.T) {
		reply := generate(t, `"max_new_tokens": 1, "truncate": 3, "decoder_input_details": true`)
		assert.Equal(t, slices.Concat(want.PromptIDs[:1], want.PromptIDs[len(want.PromptIDs)-2:]), tgiIDs(reply.Details.Prefill))
	})
	t.Run("unknown keys are reported", func(t *testing.T) {
		for _, path := range []string{"/generate", "/generate_stream", "/"} {
			reply := callAPI(t, server.URL+path, `{"inputs": "Hi", "é\r\nX-Evil: 1": 1, "parameters": {"max_new_tokens": 1, "colour": 2}}`)
			assert.Equal(t, `\u00e9\r\nX-Evil: 1,colour`, reply.Header.Get("X-Ignored-Parameters"))
			assert.Contains(t, reply.Header.Get("X-Warnings"), `unknown parameter "colour"`)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		for parameters, cause := range map[string]string{
			`"max_new_tokens": 40`:         "the prompt's 9 tokens and max_new_tokens 40 exceed the context of 48",
			`"temperature": -1`:            "temperature: must be a number of 0 or more",
			`"watermark": true`:            "watermark: ",
			`"adapter_id": "lora"`:         "adapter_id: ",
			`"best_of": 2`:                 "best_of: 2 needs sampling",
			`"n": 2, "do_sample": true`:    "n: this reply holds one text",
			`"grammar": {"type": "cobol"}`: "grammar: ",
		} {
			for _, path := range []string{"/generate", "/generate_stream"} {
				assert.Equal(t, "validation", callAPI(t, server.URL+path, tgiBody(want.Prompt, parameters)).Refused(t, 422, cause))
			}
		}
		callAPI(t, server.URL+"/generate_stream", tgiBody("Hi", `"best_of": 2, "do_sample": true`)).Refused(t, 422, "best_of: 2 cannot be streamed")
		callAPI(t, server.URL+"/generate_stream", tgiBody("Hi", `"decoder_input_details": true`)).Refused(t, 422, "decoder_input_details: ")
		callAPI(t, server.URL+"/generate", `{"inputs": ["a", "b"]}`).Refused(t, 422, "send a list to POST /")
	})
	t.Run("info", func(t *testing.T) {
		assert.Subset(t, apiValue[map[string]any](t, callAPI(t, server.URL+"/info", nil)), map[string]any{
			"model_id": dir, "max_input_tokens": 47.0, "max_total_tokens": 48.0, "max_best_of": 16.0, "max_stop_sequences": 16.0, "router": "ortserve",
		})
	})
}
