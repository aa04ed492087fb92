package load

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStreamThatClosesEarlyIsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `data: {"token": {"text": "a"}, "generated_text": null, "choices": [{"text": "a", "finish_reason": null}]}`+"\n\n")
	}))
	defer server.Close()
	endpoint := Endpoint{Client: server.Client(), URL: server.URL}
	for _, call := range []Call{endpoint.TGI(), endpoint.OpenAI("m")} {
		report := Run(t.Context(), call, RandomPrompts(1, 1), 1, 1)
		assert.Contains(t, report.FirstError, "closed before")
		assert.Zero(t, report.Tokens)
	}
}
