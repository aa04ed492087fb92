package server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/models/server"
)

func post(options server.Options, change func(*http.Request)) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodPost, "/v2/repository/index", strings.NewReader("{}")), httptest.NewRecorder()
	change(request)
	server.New(options).HTTP.Handler.ServeHTTP(reply, request)
	return reply
}

func TestRequestMemoryFollowsTheMachine(t *testing.T) {
	options := server.DefaultOptions()
	options.HTTP.Limits.MaxRequestBytes = 1 << 50
	reply := post(options, func(r *http.Request) { r.ContentLength = 1 << 50 })
	assert.Equal(t, http.StatusRequestEntityTooLarge, reply.Code)
	assert.Contains(t, reply.Body.String(), humanize.IBytes(uint64(server.DefaultRequestMemory()))+" that all requests share")
}

func TestAPageOnAnotherSiteCannotPost(t *testing.T) {
	for site, want := range map[string]int{"cross-site": http.StatusForbidden, "same-origin": http.StatusOK, "": http.StatusOK} {
		reply := post(server.DefaultOptions(), func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", site) })
		assert.Equal(t, want, reply.Code, site)
	}
}
