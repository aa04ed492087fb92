package connections

import (
	"context"
	"net"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/ortserve/ortserve/runtimes"
)

// WithAddress tells the models where a connection's calls come from, so that
// callers without a key take turns too. It is an HTTP server's ConnContext.
func WithAddress(ctx context.Context, conn net.Conn) context.Context {
	return withHost(ctx, conn.RemoteAddr())
}

// TapWithAddress is [WithAddress] for a gRPC server.
func TapWithAddress(next tap.ServerInHandle) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		caller, _ := peer.FromContext(ctx)
		return next(withHost(ctx, caller.Addr), info)
	}
}

func withHost(ctx context.Context, remote net.Addr) context.Context {
	host, _, _ := net.SplitHostPort(remote.String())
	return runtimes.WithAddress(ctx, host)
}
