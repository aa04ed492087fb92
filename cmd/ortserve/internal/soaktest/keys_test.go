package soaktest

import (
	"context"
	"net/http"

	"google.golang.org/grpc/metadata"
)

// The server takes these two keys. Calls carry the first unless they say otherwise.
const firstKey, secondKey = "alpha", "bravo"

// withKey has calls carry an API key, over gRPC and over the client's HTTP.
func withKey(ctx context.Context, key string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", "Bearer "+key))
}

// keyedTransport sends the key of [withKey].
type keyedTransport struct{ *http.Transport }

func (t keyedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent, _ := metadata.FromOutgoingContext(request.Context())
	request = request.Clone(request.Context())
	request.Header["Authorization"] = sent.Get("authorization")
	return t.Transport.RoundTrip(request)
}
