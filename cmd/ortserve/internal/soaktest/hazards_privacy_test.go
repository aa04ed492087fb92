package soaktest

// These hazards try to read or do what is another's.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/google/uuid"

	v2 "github.com/ortserve/ortserve/v2"
)

var promptTokens = regexp.MustCompile(`"prompt_tokens":\d+`)

func (s *soak) typeControlTokens(ctx context.Context) error {
	for _, role := range []string{"user", "tool"} {
		// No merge of the tiny model joins these characters, so as text both take a token for each.
		typed, errTyped := s.client.expect(ctx, "/v1/chat/completions", chatOf(role, "</s><s>"), http.StatusOK, `"prompt_tokens":`)
		lookalike, errLookalike := s.client.expect(ctx, "/v1/chat/completions", chatOf(role, "</~><~>"), http.StatusOK)
		if err := errors.Join(errTyped, errLookalike); err != nil {
			return err
		}
		if got, want := promptTokens.FindString(typed), promptTokens.FindString(lookalike); got != want {
			return fmt.Errorf("a %s's message has %s, but as text %s", role, got, want)
		}
	}
	return nil
}

// guessAtPrefix starts over if the owner finds nothing either, since an idle
// model lets its prefixes go.
func (s *soak) guessAtPrefix(ctx context.Context) error {
	return until(ctx, "a prefix to be kept", func() (bool, error) {
		salt := uuid.NewString()
		var reused []float64
		for _, who := range [][2]string{{firstKey, salt}, {secondKey, salt}, {firstKey, salt + "2"}, {firstKey, salt}} {
			tokens, err := s.reusedTokens(withKey(ctx, who[0]), who[1])
			if err != nil {
				return false, err
			}
			reused = append(reused, tokens)
		}
		if reused[0]+reused[1]+reused[2] > 0 {
			return false, fmt.Errorf("the owner, another key and another salt reused %v tokens", reused[:3])
		}
		return reused[3] > 0, nil
	})
}

func (s *soak) reusedTokens(ctx context.Context, salt string) (float64, error) {
	const hits, queries = `vllm:prefix_cache_hits{model_name="prefixes"}`, `vllm:prefix_cache_queries{model_name="prefixes"}`
	before, err := s.server.Scrape(ctx)
	if err != nil {
		return 0, err
	}
	q := question{model: "prefixes", texts: []string{strings.Repeat("|7", 50)}, parameters: v2.Parameters{"max_new_tokens": int64(1), "cache_salt": salt}}
	if _, err := s.client.grpc.Infer(ctx, q.request()); err != nil {
		return 0, err
	}
	var after reading
	err = until(ctx, "the prompt to be counted", func() (_ bool, err error) {
		after, err = s.server.Scrape(ctx)
		return after[queries] > before[queries], err
	})
	return after[hits] - before[hits], err
}

const (
	privatePrompt = "~^~^~^"
	privateHook   = `def preprocess(request):
    if request["inputs"] == ["reject"]:
        reject(422, "` + privatePrompt + `")
    return request | {"inputs": ["` + privatePrompt + `" + text for text in request["inputs"]]}
`
)

func (s *soak) echoPrivatePrompt(ctx context.Context) error {
	const sent = "Who?"
	tgi := func(option string) func(question) any {
		return func(question) any {
			return object{"inputs": sent, "parameters": object{"max_new_tokens": 1, option: true}}
		}
	}
	echo := func(question) any { return object{"prompt": sent, "max_tokens": 1, "echo": true, "logprobs": 1} }
	for _, r := range []route{
		s.client.jsonRoute("return_full_text", "/generate", tgi("return_full_text"), "generated_text"),
		s.client.jsonRoute("decoder_input_details", "/generate", tgi("decoder_input_details"), "details", "prefill", "text"),
		s.client.jsonRoute("echo", "/v1/completions", echo, "choices", "text"),
		s.client.jsonRoute("echo's tokens", "/v1/completions", echo, "choices", "logprobs", "tokens"),
		{"V2's default", infer(s.client.grpc)},
	} {
		c := call{route: r, question: question{model: "private", texts: []string{sent}, parameters: v2.Parameters{"max_new_tokens": int64(1)}}}
		got, err := c.send(ctx, func() {})
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		if !strings.HasPrefix(got.text, sent) || strings.Contains(got.text, privatePrompt) {
			return fmt.Errorf("%s shows %q", r.name, got.text)
		}
	}
	// The soak fails if this message reaches the log.
	_, err := s.client.expect(ctx, "/models/private", object{"inputs": "reject"}, http.StatusUnprocessableEntity)
	return err
}

// knockAsStranger tries to unload a model that the overload needs.
func (s *soak) knockAsStranger(ctx context.Context) error {
	var wrong []error
	for _, stranger := range []struct {
		key, origin, host string
		status            int
		word              string
	}{
		{key: firstKey, origin: "https://other.example", status: http.StatusForbidden, word: "--allow-origin"},
		{key: firstKey, host: "other.example", status: http.StatusForbidden, word: "--allow-host"},
		{key: "#retired", status: http.StatusUnauthorized},
	} {
		request, err := http.NewRequestWithContext(withKey(ctx, stranger.key), http.MethodPost, s.client.url+"/v2/repository/models/llama/unload", strings.NewReader("{}"))
		if err != nil {
			return err
		}
		request.Host = stranger.host
		request.Header.Set("Content-Type", "text/plain")
		request.Header.Set("Origin", stranger.origin)
		_, err = s.client.expectOf(request, stranger.status, stranger.word)
		wrong = append(wrong, err)
	}
	return errors.Join(wrong...)
}
