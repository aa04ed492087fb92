package access

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASitePostsOnlyIfItAndTheMethodAreNamed(t *testing.T) {
	const named = "https://app.example.com"
	for _, c := range []struct {
		methods []string
		origin  string
		want    int
	}{
		{nil, named, http.StatusOK},
		{[]string{"GET", "POST"}, named, http.StatusOK},
		{[]string{"GET"}, named, http.StatusForbidden},
		{nil, "https://other.example.com", http.StatusForbidden},
	} {
		guard, err := Sites{Origins: []string{named}, Methods: c.methods}.Guard()
		require.NoError(t, err)
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v2/repository/models/m/unload", nil), httptest.NewRecorder()
		request.Header.Set("Origin", c.origin)
		request.Header.Set("Sec-Fetch-Site", "cross-site")
		guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(reply, request)
		assert.Equal(t, c.want, reply.Code, c)
	}
}
