package load

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTransportKeepsItsConnectionAndReplacesAClosedOne(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		w.Header().Set("Peer", r.RemoteAddr)
		_, _ = w.Write(sent)
	}))
	defer server.Close()
	client := http.Client{Transport: NewTransport(t.Context(), 1)}
	echo := func(text string) (peer string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(text))
		require.NoError(t, err)
		reply, err := client.Do(request)
		require.NoError(t, err)
		defer reply.Body.Close()
		got, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		assert.Equal(t, text, string(got))
		return reply.Header.Get("Peer")
	}
	first := echo("short")
	assert.Equal(t, first, echo(strings.Repeat("sent back in chunks ", 1000)))
	server.CloseClientConnections()
	assert.NotEqual(t, first, echo("again"))
}
