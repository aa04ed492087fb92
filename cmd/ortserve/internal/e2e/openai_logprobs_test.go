package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// scoredText is a choice of either kind, with its log-probabilities.
type scoredText struct {
	Text           string
	Message, Delta struct{ Content string }
	FinishReason   string `json:"finish_reason"`
	Logprobs       struct {
		Tokens        []string
		TokenLogprobs []*float64           `json:"token_logprobs"`
		TopLogprobs   []map[string]float64 `json:"top_logprobs"`
		TextOffset    []int                `json:"text_offset"`
		Content       []struct {
			Token string
			Bytes []byte
			Top   []struct{ Token string } `json:"top_logprobs"`
		}
	}
}

// scoreBothWays requires a stream to say all that the whole reply does, and no more.
func scoreBothWays(t *testing.T, url, members string) (whole scoredText, header http.Header) {
	t.Helper()
	type choices struct{ Choices []scoredText }
	reply := callAPI(t, url, `{"temperature": 0, `+members+`}`)
	whole = apiValue[choices](t, reply).Choices[0]
	whole.Text, whole.Message.Content = whole.Text+whole.Message.Content, ""

	var joined scoredText
	stream := callAPI(t, url, `{"temperature": 0, "stream": true, `+members+`}`)
	for event := range strings.SplitSeq(strings.TrimSuffix(stream.Body, "\n\ndata: [DONE]\n\n"), "\n\n") {
		var parts choices
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &parts), event)
		part, l := parts.Choices[0], &joined.Logprobs
		joined.Text, joined.FinishReason = joined.Text+part.Text+part.Delta.Content, part.FinishReason
		l.Tokens, l.TokenLogprobs = append(l.Tokens, part.Logprobs.Tokens...), append(l.TokenLogprobs, part.Logprobs.TokenLogprobs...)
		l.TopLogprobs, l.TextOffset = append(l.TopLogprobs, part.Logprobs.TopLogprobs...), append(l.TextOffset, part.Logprobs.TextOffset...)
		l.Content = append(l.Content, part.Logprobs.Content...)
	}
	require.Equal(t, whole, joined)
	require.Equal(t, reply.Header.Get("X-Warnings"), stream.Header.Get("X-Warnings"))
	return whole, reply.Header
}

func TestOpenAILogprobsOfEveryKindOfToken(t *testing.T) {
	server := servertest.Start(t, "--max-context=128", tinyChatModel(t))
	completions, chat := server.URL+"/v1/completions", server.URL+"/v1/chat/completions"
	const scoring, hello = `"echo": true, "max_tokens": 0, "logprobs": 20, `, `"messages": [{"role": "user", "content": "Hi"}], "logprobs": true, `

	t.Run("a prompt's tokens", func(t *testing.T) {
		got, _ := scoreBothWays(t, completions, scoring+`"prompt": "é</s> the猫"`)
		assert.Equal(t, "é</s> the猫", got.Text)
		assert.Equal(t, []string{"<s>", `bytes:\xc3`, `bytes:\xa9`, "</s>", " the", `bytes:\xe7`, `bytes:\x8c`, `bytes:\xab`}, got.Logprobs.Tokens)
		assert.Equal(t, []int{0, 0, 0, 1, 5, 9, 9, 9}, got.Logprobs.TextOffset)
		for i, top := range got.Logprobs.TopLogprobs[1:] {
			assert.GreaterOrEqual(t, len(top), 20)
			assert.InDelta(t, *got.Logprobs.TokenLogprobs[i+1], top[got.Logprobs.Tokens[i+1]], 0)
		}
	})

	t.Run("the likeliest beside each are transformers'", func(t *testing.T) {
		for _, want := range readLogprobs(t, "tiny-llama") {
			if len(want.PromptIDs) > 128 {
				continue
			}
			byText, _ := scoreBothWays(t, completions, scoring+`"prompt": `+jsonOf(t, want.Prompt))
			byIDs, _ := scoreBothWays(t, completions, scoring+`"prompt": `+jsonOf(t, want.PromptIDs))
			assert.Equal(t, byText, byIDs)
			for i, top := range byText.Logprobs.TopLogprobs[1:] {
				assert.InDelta(t, want.PrefillBest[i], slices.Max(slices.Collect(maps.Values(top))), logprobTolerance)
			}
		}
	})

	t.Run("a cut prompt", func(t *testing.T) {
		got, header := scoreBothWays(t, completions, `"prompt": "é the the the", "echo": true, "logprobs": 0, "truncate_prompt_tokens": 3, "choices": ["x"], "max_tokens": 1`)
		assert.Equal(t, "é the the thex", got.Text)
		assert.Equal(t, []string{"<s>", " the", " the", "x"}, got.Logprobs.Tokens)
		assert.Equal(t, []int{0, 5, 9, 13}, got.Logprobs.TextOffset)
		assert.Equal(t, "the prompt was truncated from 6 tokens to 3", header.Get("X-Warnings"))
	})

	t.Run("a prompt that fills the context", func(t *testing.T) {
		got, header := scoreBothWays(t, completions, scoring+`"truncate": true, "prompt": "`+strings.Repeat(" the", 127)+`"`)
		assert.Len(t, got.Logprobs.TokenLogprobs, 128)
		assert.Equal(t, "length", got.FinishReason)
		assert.Empty(t, header.Get("X-Warnings"))
		assert.Contains(t, callAPI(t, completions, `{`+scoring+`"prompt": "`+strings.Repeat(" the", 128)+`"}`).Body, "context_length_exceeded")
	})

	t.Run("generated pieces of a character", func(t *testing.T) {
		got, _ := scoreBothWays(t, completions, `"prompt": "a", "logprobs": 1, "choices": ["é猫!"]`)
		assert.Equal(t, []int{0, 0, 1, 1, 1, 2, 3}, got.Logprobs.TextOffset)
		assert.Equal(t, "</s>", got.Logprobs.Tokens[6])

		got, _ = scoreBothWays(t, chat, hello+`"top_logprobs": 2, "choices": ["🦊"], "max_tokens": 9`)
		require.Len(t, got.Logprobs.Content, 4)
		for i, token := range got.Logprobs.Content {
			assert.Equal(t, []byte{"🦊"[i]}, token.Bytes)
			assert.Equal(t, fmt.Sprintf(`\x%x`, "🦊"[i]), token.Token)
			assert.Len(t, token.Top, 2)
		}
	})

	t.Run("generated special tokens", func(t *testing.T) {
		dictated := `"max_tokens": 9, "sequence_bias": ` + jsonOf(t, dictate(t, server.URL, "1<s>2"))
		for text, c := range map[string]struct {
			members string
			offsets []int
		}{"12": {dictated, []int{0, 1, 1, 2}}, "1<s>2": {dictated + `, "skip_special_tokens": false`, []int{0, 1, 4, 5}}} {
			got, _ := scoreBothWays(t, completions, `"prompt": "a", "logprobs": 0, `+c.members)
			assert.Equal(t, text, got.Text)
			assert.Equal(t, c.offsets, got.Logprobs.TextOffset)

			got, _ = scoreBothWays(t, chat, hello+c.members)
			var joined []byte
			for _, token := range got.Logprobs.Content {
				joined = append(joined, token.Bytes...)
			}
			assert.Equal(t, text, string(joined))
		}
	})

	t.Run("a forced end token is the length running out", func(t *testing.T) {
		got, _ := scoreBothWays(t, completions, `"prompt": "a", "logprobs": 0, "max_tokens": 2, "forced_eos_token_id": 1`)
		assert.Equal(t, []string{"</s>", "length"}, []string{got.Logprobs.Tokens[1], got.FinishReason})
	})

	t.Run("a stop string that is removed", func(t *testing.T) {
		// No token has more than one of these characters.
		const stopped = `"regex": "1#2#3#4", "stop": "#3#", "max_tokens": 9`
		got, _ := scoreBothWays(t, completions, `"prompt": "a", "logprobs": 0, `+stopped)
		assert.Equal(t, "1#2", got.Text)
		assert.Equal(t, []int{0, 1, 2, 3, 3, 3}, got.Logprobs.TextOffset)

		got, _ = scoreBothWays(t, chat, hello+stopped)
		assert.Len(t, got.Logprobs.Content, 3)
	})
}

func TestEveryAPISaysThatAPromptWasCut(t *testing.T) {
	server := servertest.Start(t, "--default-model=llama", "llama="+tinyChatModel(t), tinySeq2Seq+"t5")
	const parameters = `"truncate": 3, "max_new_tokens": 1`
	for path, body := range map[string]string{
		"/generate":            tgiBody("The old mill stood", parameters),
		"/generate_stream":     tgiBody("The old mill stood", parameters),
		"/models/t5":           tgiBody("The old mill stood", parameters),
		"/v1/completions":      `{"prompt": ["a", "The old mill stood"], "stream": true, ` + parameters + `}`,
		"/v1/chat/completions": `{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"function": {"name": "f"}}], ` + parameters + `}`,
	} {
		assert.Regexp(t, `^(the prompt|prompt 1) was truncated from \d+ tokens to 3$`, callAPI(t, server.URL+path, body).Header.Get("X-Warnings"), path)
	}
	for _, path := range []string{"/generate", "/generate_stream"} {
		reply := callAPI(t, server.URL+"/v2/models/llama"+path, `{"text_input": "The old mill stood", "parameters": {`+parameters+`}}`)
		assert.Contains(t, reply.Body, "the prompt was truncated from 9 tokens to 3")
	}
}

func TestTheLengthThatIsListedIsOneThatMemoryHolds(t *testing.T) {
	repository := t.TempDir()
	addModel(t, filepath.Join(repository, "first"), tinyModels+"llama")
	server := servertest.Start(t, "--max-memory=320KiB", repository)
	listed := func() int {
		return int(apiValue[map[string]any](t, callAPI(t, server.URL+"/v1/models/first", nil))["max_model_len"].(float64))
	}
	alone := listed()
	addModel(t, filepath.Join(repository, "second"), tinyModels+"llama")
	apiValue[any](t, callAPI(t, server.URL+"/v2/repository/models/second/load", "{}"))
	longest := listed()
	assert.Less(t, longest, alone)

	ask := func(tokens int) servertest.Reply {
		return callAPI(t, server.URL+"/v1/completions", map[string]any{"model": "first", "prompt": slices.Repeat([]int{5}, tokens), "max_tokens": 1})
	}
	assert.Equal(t, http.StatusOK, ask(longest-1).Status)
	refusal := ask(longest)
	assert.Equal(t, http.StatusBadRequest, refusal.Status)
	assert.Contains(t, refusal.Body, "maximum context length is "+strconv.Itoa(longest)+" tokens")
	assert.Contains(t, refusal.Body, "--max-memory")
}
