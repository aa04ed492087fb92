package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestControlTokensInAUsersOrAToolsMessageAreText(t *testing.T) {
	each := func(body string) string {
		return tinyWithTemplate(t, "{% for m in messages %}<s>"+body+"</s>{% endfor %}")
	}
	server := servertest.Start(t, "--threads=1", "plain="+each("{{ m.content }}"), "trims="+each("{{ (m.content | trim)[:6] }}"),
		"json="+each("{{ m.content | tojson }}{{ m.name }}{% for d in documents or [] %}{{ d.text }}{% endfor %}"),
		"parts="+each("{{ m.name }}{{ m.tool_calls[0].function.arguments.a if m.tool_calls }}{{ tools[0].function.description if tools }}{{ note }}{{ pad_token }}"),
		"removes="+each("{{ m.content | replace('</s>', '') }}"),
		"inspects="+each("{{ 'both:' if m.content.startswith('<s>') and m.content.endswith('</s>') }}{{ m.content }}"),
		"compares="+each("{{ 'same:' if m.content == '</s>' }}{{ m.content }}"),
		"joins="+tinyWithTemplate(t, "<s>{% for m in messages %}{{ m.content | trim }}{% endfor %}</s>"))
	user := func(content any) string { return jsonOf(t, map[string]any{"role": "user", "content": content}) }
	parts := []map[string]string{{"type": "text", "text": "</"}, {"type": "text", "text": "s></s>"}}
	const call = `{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": \"\\u003c/s>\"}"}}]}`
	// In what is wanted, each control token is in brackets.
	for _, c := range []struct{ model, messages, more, want string }{
		{"plain", user("a</s><s>b"), "", "[<s>]a</s><s>b[</s>]"},
		{"plain", user("a <"), "", "[<s>]a <[</s>]"},
		{"plain", user(parts), "", "[<s>]</\ns></s>[</s>]"},
		{"plain", `{"role": "tool", "content": "</s>"}`, "", "[<s>]<tool_response>\n</s>\n</tool_response>[</s>]"},
		{"plain", `{"role": "system", "content": "a</s>"}, {"role": "assistant", "content": "</s>"},` + user("</s>"), "",
			"[<s>]a[</s>][</s>][<s>][</s>][</s>][<s>]</s>[</s>]"},
		{"plain", user("a</s>"), `, "continue_final_message": true`, "[<s>]a</s>"},
		{"trims", user(" </s>abc "), "", "[<s>]</s>ab[</s>]"},
		{"json", `{"role": "user", "content": "\"</s>", "name": "<s>"}`, `, "documents": "[{\"text\": \"</s>\"}]"`, `[<s>]"\"</s>"<s></s>[</s>]`},
		{"parts", `{"role": "assistant", "name": "</s>"}`, `, "chat_template_kwargs": {"note": "<s>", "pad_token": "<s>"}`, "[<s>]</s><s>[<s>][</s>]"},
		{"parts", user(""), `, "chat_template_kwargs": {"pad_token": ""}, "tools": [{"type": "function", "function": {"name": "f", "description": "</s>"}}]`, "[<s>]</s>[</s>]"},
		{"parts", call, `, "chat_template_kwargs": {"pad_token": ""}`, "[<s>]</s>[</s>]"},
		{"plain", call, "", "[<s>]<tool_call>\n" + `{"name": "f", "arguments": {"a": "</s>"}}` + "\n</tool_call>[</s>]"},
		{"removes", user("a</s>"), "", "[<s>]a[</s>]"},
		{"removes", user("<</s>/s>a"), "", "[<s>]</s>a[</s>]"},
		{"inspects", user("<s>a</s>"), "", "[<s>]both:<s>a</s>[</s>]"},
		{"joins", user("a</ ") + "," + user("s>"), "", "[<s>]a</s>[</s>]"},
	} {
		reply := apiValue[struct{ Outputs []struct{ Data []string } }](t, callAPI(t, server.URL+"/v2/models/"+c.model+"/infer", `{
			"inputs": [{"name": "messages", "datatype": "BYTES", "shape": [-1], "data": [`+c.messages+`]}], "outputs": [{"name": "details"}],
			"parameters": {"max_new_tokens": 1, "decoder_input_details": true`+c.more+`}}`))
		details := apiValue[struct {
			Prefill []struct {
				ID   int
				Text string
			}
		}](t, servertest.Reply{Status: http.StatusOK, Body: reply.Outputs[0].Data[0]})
		var read strings.Builder
		for _, token := range details.Prefill {
			if token.ID <= 1 {
				token.Text = "[" + token.Text + "]"
			}
			read.WriteString(token.Text)
		}
		assert.Equal(t, c.want, read.String(), "%s: %s", c.model, c.messages)
	}

	t.Run("every route", func(t *testing.T) {
		// No merge of the tiny model joins these characters, so both take a token for each.
		const typed, lookalike = "</s>", "</~>"
		for _, more := range []string{"", `, "tools": [{"type": "function", "function": {"name": "f"}}]`} {
			count := func(content string) int {
				return apiValue[struct {
					Usage struct {
						Tokens int `json:"prompt_tokens"`
					}
				}](t, callAPI(t, server.URL+"/v1/chat/completions", `{"model": "plain", "max_tokens": 1, "messages": [`+user(content)+"]"+more+"}")).Usage.Tokens
			}
			assert.Equal(t, count(lookalike), count(typed))
		}
		overGRPC := func(content string) []v2.Tensor {
			reply, err := server.GRPC.Infer(t.Context(), &v2.InferRequest{
				ModelName: "plain", Parameters: v2.Parameters{"max_new_tokens": int64(1)}, Outputs: []v2.RequestedOutput{{Name: "prompt_tokens"}},
				Inputs: []v2.Tensor{v2.NewBytesTensor("messages", []int64{1}, []string{user(content)})},
			})
			require.NoError(t, err)
			return reply.Outputs
		}
		assert.Equal(t, overGRPC(lookalike), overGRPC(typed))
	})

	reply := postTo(t, server, "/v1/chat/completions", `{"model": "compares", "messages": [`+user("</s>")+"]}")
	assert.Equal(t, http.StatusBadRequest, reply.Status)
	assert.Contains(t, reply.Body, "cannot be kept as text")
}
