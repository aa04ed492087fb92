package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAChatWithNoLengthIsRefusedAtItsStartOrNever(t *testing.T) {
	// The budget holds the first 512 tokens, and not 1,000.
	server := servertest.Start(t, "gen="+longContextModel(t), "--max-request-memory=32KiB", "--max-context=1000", "--threads=1")
	url := server.URL + "/v1/chat/completions"
	for range 2 {
		reply := callAPI(t, url, endlessChat(v2.Parameters{}))
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		assert.Contains(t, reply.Body, `"total_tokens":1000`)
	}
	assertOpenAIRefuses(t, url, endlessChat(v2.Parameters{"stream": true, "logprobs": true}), http.StatusRequestEntityTooLarge)
}
