package servertest

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes a request with headers given as names and values. It leaves out
// a header whose value is empty.
func Send(t testing.TB, method, url, body string, headers ...string) Reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			request.Header.Set(headers[i], headers[i+1])
		}
	}
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return Reply{reply.StatusCode, reply.Header, string(text)}
}

// Metrics scrapes the server, and returns each value by its series as printed:
// name{label="value"}.
func (s *Server) Metrics(t testing.TB) map[string]float64 {
	t.Helper()
	reply := Send(t, http.MethodGet, s.MetricsURL+"/metrics", "")
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	values := map[string]float64{}
	for line := range strings.Lines(reply.Body) {
		if space := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			require.NoError(t, err)
			values[line[:space]] = value
		}
	}
	return values
}
