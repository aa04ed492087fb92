package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func statusForHost(t *testing.T, url, host string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Host = host
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	return reply.StatusCode
}

func TestAPageOnAnotherSiteCannotCall(t *testing.T) {
	server := servertest.Start(t, "--allow-origin=https://app.example/", exampleModels+"iris")
	unload := func(headers ...string) int {
		return servertest.Send(t, http.MethodPost, server.URL+"/v2/repository/models/iris/unload", "{}", append(headers, "Content-Type", "text/plain")...).Status
	}
	assert.Equal(t, http.StatusForbidden, unload("Sec-Fetch-Site", "cross-site", "Origin", "https://other.example"))
	assert.Equal(t, http.StatusForbidden, unload("Sec-Fetch-Site", "same-site", "Origin", "http://127.0.0.1:1"))
	assert.Equal(t, http.StatusForbidden, unload("Origin", "https://other.example"))
	assert.Equal(t, http.StatusOK, servertest.Send(t, http.MethodGet, server.URL+"/v2/models/iris/ready", "").Status)
	assert.Equal(t, http.StatusOK, unload("Sec-Fetch-Site", "same-origin", "Origin", server.URL))
	assert.Equal(t, http.StatusOK, unload("Sec-Fetch-Site", "cross-site", "Origin", "https://app.example"))
}

func TestALoopbackListenerAnswersOnlyToLocalHosts(t *testing.T) {
	server := servertest.Start(t, "--allow-host=Models.example:443,b.example", exampleModels+"iris")
	for _, url := range []string{server.URL + "/v2/models/iris", server.MetricsURL + "/metrics"} {
		for _, host := range []string{"localhost:9", "LOCALHOST.", "app.localhost", "127.0.0.1", "[::1]:9", "192.0.2.1:80", "host.docker.internal", "models.example", "b.example:80"} {
			assert.Equal(t, http.StatusOK, statusForHost(t, url, host), host)
		}
		for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example:80", "a.models.example"} {
			assert.Equal(t, http.StatusForbidden, statusForHost(t, url, host), host)
		}
	}
	for _, base := range []string{server.URL, server.MetricsURL} {
		assert.Equal(t, http.StatusOK, statusForHost(t, base+"/v2/health/ready", "other.example"), "probes pass")
	}
	assert.Equal(t, http.StatusNotFound, statusForHost(t, server.MetricsURL+"/v2/models/iris", "localhost"))

	anyHost := servertest.Start(t, "--allow-host=*", exampleModels+"iris")
	assert.Equal(t, http.StatusOK, statusForHost(t, anyHost.URL+"/v2/models/iris", "other.example"))
}
