package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestUsageSaysHowMuchOfAPromptWasCached(t *testing.T) {
	withHook := func(code string) string {
		return addModel(t, t.TempDir(), tinyModels+"llama", "handler.star", code, "chat_template.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}")
	}
	server := servertest.Start(t, "--threads=1", "--hook-timeout=1h", "plain="+tinyChatModel(t),
		"filters="+withHook("def on_chunk(text, request):\n    return text"),
		// It changes only what comparing the messages would miss.
		"writes="+withHook("def preprocess(request):\n    request['parameters']['chat_template_kwargs'] = {'secret': 1}\n    return request"))
	type details struct {
		Cached int `json:"cached_tokens"`
	}
	type reply struct {
		Usage struct {
			Prompt        int     `json:"prompt_tokens"`
			PromptDetails details `json:"prompt_tokens_details"`
			Input         int     `json:"input_tokens"`
			InputDetails  details `json:"input_tokens_details"`
			// Anthropic's input_tokens leaves these out.
			CacheRead int `json:"cache_read_input_tokens"`
		}
	}
	text := jsonOf(t, strings.Repeat("7|", 50))
	chat := `"messages": [{"role": "user", "content": ` + text + "}]"
	for name, c := range map[string]struct{ route, members string }{
		"completions": {"/v1/completions", `"prompt": ` + text},
		"several":     {"/v1/completions", `"n": 3, "prompt": ` + text},
		"beams":       {"/v1/completions", `"num_beams": 2, "prompt": ` + text},
		"chat":        {"/v1/chat/completions", chat},
		"responses":   {"/v1/responses", `"input": ` + text},
		"messages":    {"/v1/messages", chat},
		"tools":       {"/v1/chat/completions", chat + `, "tools": [{"type": "function", "function": {"name": "f"}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			ask := func(model string) (prompt, cached int) {
				u := apiValue[reply](t, postTo(t, server, "/models/"+model+c.route, `{"max_tokens": 2, "cache_salt": "`+name+`", `+c.members+"}")).Usage
				return u.Prompt + u.Input + u.CacheRead, u.PromptDetails.Cached + u.InputDetails.Cached + u.CacheRead
			}
			for _, model := range []string{"plain", "filters", "writes"} {
				_, cached := ask(model)
				assert.Zero(t, cached, model)
				if prompt, cached := ask(model); model == "writes" {
					assert.Zero(t, cached)
				} else {
					assert.True(t, cached > 64 && cached < prompt, "%s: %d of %d", model, cached, prompt)
				}
			}
		})
	}
}
