package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestALargeChatIsRefusedBeforeItIsRendered(t *testing.T) {
	server := servertest.Start(t, "--threads=1", "m="+tinyWithTemplate(t, "{{ raise_exception('rendered') }}"))
	server.CapMemory(t, 128<<20)
	message := func(text string, count int) string {
		return `{"role": "user", "content": "` + strings.Repeat(text, count) + `"}`
	}
	const tooLarge = "bytes of text exceeds the limit of 2097152 (--max-text-bytes)"
	for _, c := range []struct{ messages, more, want string }{
		{message("a ", 2_250_000), "", tooLarge},
		{strings.Repeat(message("a", 1000)+",", 4500) + message("a", 1), "", tooLarge},
		{message("a", 1), `, "documents": [` + message("a", 4_500_000) + "]", tooLarge},
		{message("a", 1), `, "chat_template_kwargs": ` + message("a", 4_500_000), tooLarge},
		// JSON's escapes make this one three times the limit.
		{message(`<\n\"`, 650_000), "", "refuses them: rendered"},
	} {
		for route, member := range map[string]string{"/v1/chat/completions": "messages", "/v1/responses": "input", "/v1/messages": "messages"} {
			reply := postTo(t, server, route, `{"model": "m", "`+member+`": [`+c.messages+"]"+c.more+"}")
			assert.Equal(t, http.StatusBadRequest, reply.Status, route)
			assert.Contains(t, reply.Body, c.want, route)
		}
	}
}
