package connections

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
)

const refusal = "too many connections have a call in progress; try again, or raise --max-connections"

// HTTP tells a [Limit] which of its connections are busy. A probe or a scrape
// is always answered, and does not count.
func HTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !access.IsHealthRequest(r) && !access.IsScrape(r) {
			c := r.Context().Value(http.LocalAddrContextKey).(address).connection
			if !c.beginCall() {
				w.Header().Set("Retry-After", "1")
				access.Refuse(w, r, http.StatusTooManyRequests, refusal)
				return
			}
			defer c.endCall()
		}
		next.ServeHTTP(w, r)
	})
}

// GRPC is [HTTP] for a gRPC server.
func GRPC() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = during(ctx, info.FullMethod, func() error {
				reply, err = handler(ctx, req)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return during(stream.Context(), info.FullMethod, func() error { return handler(server, stream) })
		}),
	}
}

func during(ctx context.Context, method string, call func() error) error {
	if !access.IsHealthMethod(method) {
		caller, _ := peer.FromContext(ctx)
		c := caller.LocalAddr.(address).connection
		if !c.beginCall() {
			return status.Error(codes.ResourceExhausted, refusal)
		}
		defer c.endCall()
	}
	return call()
}
