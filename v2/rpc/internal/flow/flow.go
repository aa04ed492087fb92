// Package flow holds a gRPC server's requests and replies to its limits of
// size, memory and time. It has all that leans on grpc-go's internals.
package flow

import (
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// minPingInterval replaces gRPC's five minutes, which would drop Seldon's
	// agent and any other client that pings more often.
	minPingInterval = time.Second
	// idlePingInterval finds peers that vanished while holding a stream.
	idlePingInterval = 2 * time.Minute
)

// These bound what a connection holds before any budget applies. Left alone,
// grpc-go takes any number of calls, each with 16 MiB of headers and as much
// of data that nobody has asked for.
const (
	maxHeaderBytes   = 64 << 10
	maxCalls         = 1024
	callWindow       = 1 << 20
	connectionWindow = 16 << 20
)

// ServerOptions cover a server's connections and streams. Its unary methods also need a [Registrar].
func ServerOptions(limits v2.Limits, security credentials.TransportCredentials, logger *slog.Logger) []grpc.ServerOption {
	receiver := newReceiver(limits)
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(int(receiver.maxBytes)),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxCalls),
		grpc.StaticStreamWindowSize(callWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ForceServerCodecV2(replyCodec{encoding.GetCodecV2(protocodec.Name), receiver.budget}),
		grpc.Creds(socketCredentials{security}),
		grpc.StatsHandler(connections{logger}),
		grpc.ChainStreamInterceptor(receiver.interceptStream),
		grpc.ConnectionTimeout(limits.HeaderTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: idlePingInterval}),
	}
}
