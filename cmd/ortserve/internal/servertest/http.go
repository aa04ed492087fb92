package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Refused checks an error's status and cause, and returns its type if it has one.
func (r Reply) Refused(t *testing.T, status int, cause string) string {
	t.Helper()
	var failure struct {
		Error string
		Type  string `json:"error_type"`
	}
	require.NoError(t, json.Unmarshal([]byte(r.Body), &failure), r.Body)
	assert.Equal(t, status, r.Status, r.Body)
	assert.Contains(t, failure.Error, cause)
	return failure.Type
}

// Send makes a request with headers given as names and values. It leaves out
// a header whose value is empty.
func Send(t testing.TB, method, url, body string, headers ...string) Reply {
	t.Helper()
	reply, err := send(t.Context(), method, url, body, headers...)
	require.NoError(t, err)
	return reply
}

func send(ctx context.Context, method, url, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			request.Header.Set(headers[i], headers[i+1])
		}
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return Reply{reply.StatusCode, reply.Header, string(text)}, err
}

// Metrics is [Server.Scrape] for a test's own goroutine.
func (s *Server) Metrics(t testing.TB) map[string]float64 {
	t.Helper()
	values, err := s.Scrape(t.Context())
	require.NoError(t, err)
	return values
}

// Scrape returns each metric's value by its series as printed: name{label="value"}.
func (s *Server) Scrape(ctx context.Context) (map[string]float64, error) {
	reply, err := send(ctx, http.MethodGet, s.MetricsURL+"/metrics", "")
	if err != nil {
		return nil, err
	}
	if reply.Status != http.StatusOK {
		return nil, fmt.Errorf("status %d: %s", reply.Status, reply.Body)
	}
	values := map[string]float64{}
	for line := range strings.Lines(reply.Body) {
		if space := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			if values[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}
