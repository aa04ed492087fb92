package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestThePageNeedsNoKeyAndOpensNothingElse(t *testing.T) {
	const iris = moduleRoot + "examples/models/iris"
	server := servertest.Start(t, iris, "--api-key=secret")
	page := servertest.Send(t, http.MethodGet, server.URL+"/ui", "")
	assert.Equal(t, http.StatusOK, page.Status)
	assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	for path, status := range map[string]int{
		"/ui/views/texts.js": http.StatusOK, "/ui/views": http.StatusNotFound, "/ui/../ui.go": http.StatusNotFound,
		"/ui/%2e%2e/v2/models": http.StatusNotFound, "/uix": http.StatusUnauthorized,
	} {
		assert.Equal(t, status, servertest.Send(t, http.MethodGet, server.URL+path, "").Status, path)
	}
	assert.Equal(t, http.StatusUnauthorized, servertest.Send(t, http.MethodPost, server.URL+"/ui/", "{}").Status)

	without := servertest.Start(t, iris, "--disable-ui")
	assert.Equal(t, http.StatusNotFound, servertest.Send(t, http.MethodGet, without.URL+"/ui/", "").Status)
}
