package rpc

import (
	"context"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// guard runs call, and turns its error or its panic into a status.
func (s *server) guard(ctx context.Context, method string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Logger.ErrorContext(ctx, "gRPC call panicked", "method", method, "panic", cause, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "internal error: the server's log has the details")
		}
	}()
	err = call()
	if _, isStatus := err.(interface{ GRPCStatus() *status.Status }); isStatus || err == nil {
		return err
	}
	if s.OnError != nil {
		s.OnError(ctx, err)
	} else if v2.KindOf(err) == v2.Internal && ctx.Err() == nil {
		s.Logger.ErrorContext(ctx, "gRPC call failed", "method", method, "error", err)
	}
	return wire.EncodeError(err)
}

func (s *server) guardUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	var reply any
	err := s.guard(ctx, info.FullMethod, func() (err error) {
		reply, err = handler(ctx, req)
		return err
	})
	return reply, err
}

func (s *server) guardStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.guard(stream.Context(), info.FullMethod, func() error { return handler(service, stream) })
}
