package flow

import (
	"context"
	"log/slog"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// socketCredentials pass each socket on with its handshake's result, since
// grpc-go has no other way to close one connection.
type socketCredentials struct {
	credentials.TransportCredentials
}

type socketInfo struct {
	credentials.AuthInfo
	socket net.Conn
}

func (c socketCredentials) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := c.TransportCredentials.ServerHandshake(socket)
	return secured, socketInfo{info, socket}, err
}

type connectionKey struct{}

type connection struct {
	// ctx ends when the connection does.
	ctx context.Context
	end context.CancelFunc
	// cutOff closes the connection of a client that has stopped reading.
	cutOff func()
}

// connections gives each call's context its connection.
type connections struct{ logger *slog.Logger }

func (h connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	c := &connection{cutOff: func() {}}
	c.ctx, c.end = context.WithCancel(context.Background())
	if caller, ok := peer.FromContext(ctx); ok {
		if info, ok := caller.AuthInfo.(socketInfo); ok {
			c.cutOff = sync.OnceFunc(func() {
				h.logger.Warn("closed a gRPC connection whose client left a large reply unread (--stream-timeout)", "client", caller.Addr)
				_ = info.socket.Close()
			})
			// Interceptors expect the credentials' own type.
			plain := *caller
			plain.AuthInfo = info.AuthInfo
			ctx = peer.NewContext(ctx, &plain)
		}
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

func (connections) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		ctx.Value(connectionKey{}).(*connection).end()
	}
}

func (connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

// HandleRPC releases a reply that was queued just as its call was cancelled,
// which grpc-go may drop without freeing.
func (connections) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if queued, ok := event.(*stats.OutPayload); ok {
		if reply, ok := queued.Payload.(*chargedReply); ok && reply.release != nil && ctx.Err() != nil {
			reply.release()
		}
	}
}
