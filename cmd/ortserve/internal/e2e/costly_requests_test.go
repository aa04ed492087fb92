package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestCostlyGrammarsAndChatsAtOnceStayInBounds(t *testing.T) {
	// Llama 3's template indents its tools like this.
	const template = "{% for tool in tools or [] %}{{ tool | tojson(indent=4) }}{% endfor %}{{ messages[0].content }}"
	server := startCapped(t, "--threads=1", "gen="+tinyWithTemplate(t, template))
	chat := func(more string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+"/v1/chat/completions",
			`{"model": "gen", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}], `+more+`}`)
	}
	deepAndWide := strings.Repeat("[", 55) + strings.Repeat("0,", 15_000) + "0" + strings.Repeat("]", 55)
	for name, c := range map[string]struct {
		callers int
		part    func(caller int) string
		// outcomes has what an answer of each status says.
		outcomes map[int]string
	}{
		"grammars": {40, func(caller int) string {
			return fmt.Sprintf(`"structured_outputs": {"regex": "%s%d"}`, strings.Repeat("a{1000}", 190), caller)
		}, map[int]string{http.StatusOK: "aaa", http.StatusTooManyRequests: "the constraints in use exceed the limit"}},
		"tools": {100, func(int) string {
			return `"tools": [{"type": "function", "function": {"name": "f", "parameters": {"default": ` + deepAndWide + `}}}]`
		}, map[int]string{http.StatusBadRequest: "--max-text-bytes", http.StatusTooManyRequests: "--max-request-memory"}},
	} {
		t.Run(name, func(t *testing.T) {
			var callers sync.WaitGroup
			for caller := range c.callers {
				callers.Go(func() {
					if reply := chat(c.part(caller)); assert.Contains(t, c.outcomes, reply.Status, reply.Body) {
						assert.Contains(t, reply.Body, c.outcomes[reply.Status])
					}
				})
			}
			callers.Wait()
			assert.Contains(t, chat(`"structured_outputs": {"choice": ["still here"]}`).Body, "still here")
		})
	}
}
