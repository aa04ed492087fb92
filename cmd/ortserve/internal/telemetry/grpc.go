package telemetry

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	v2 "github.com/ortserve/ortserve/v2"
)

// GRPC returns the options that watch a server's calls, and that have admit
// judge each one's headers. Give the server to [Telemetry.LearnMethods] before
// it serves.
func (t *Telemetry) GRPC(admit tap.ServerInHandle) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			ctx, err := admit(t.beginCall(ctx, info), info)
			if err != nil {
				t.endCall(ctx, err)
			}
			return ctx, err
		}),
		grpc.StatsHandler(callEnds{t}),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			defer sendID(ctx)
			return handler(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			defer sendID(stream.Context())
			return handler(server, stream)
		}),
		// Without a handler, gRPC never reports the end of such a call.
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return status.Errorf(codes.Unimplemented, "unknown method %.200q", method)
		}),
	}
}

// LearnMethods names the methods that may appear in labels.
func (t *Telemetry) LearnMethods(server *grpc.Server) {
	t.methods = map[string]grpc.MethodInfo{}
	for service, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			t.methods["/"+service+"/"+method.Name] = method
		}
	}
}

// sendID uses a trailer, since gRPC retries no call that has had headers.
func sendID(ctx context.Context) {
	// It fails only once the caller has gone.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(idHeader, requestOf(ctx).id))
}

func (t *Telemetry) beginCall(ctx context.Context, info *tap.Info) context.Context {
	r := &request{protocol: "grpc", probe: access.IsHealthMethod(info.FullMethodName)}
	if method, known := t.methods[info.FullMethodName]; known {
		r.method, r.isStream = strings.TrimPrefix(info.FullMethodName, "/"), method.IsClientStream
	}
	return t.begin(ctx, r, metadataCarrier(info.Header))
}

func (t *Telemetry) endCall(ctx context.Context, err error) {
	r, st := requestOf(ctx), status.Convert(err)
	if err != nil {
		err = v2.Errorf(v2.KindOfGRPCCode(st.Code()), "%s", st.Message())
	}
	if r.span != nil {
		r.span.SetAttributes(attribute.String("rpc.system.name", "grpc"), attribute.String("rpc.method", r.route()),
			attribute.Int("rpc.grpc.status_code", int(st.Code())))
	}
	t.end(ctx, r, st.Code().String(), err)
}

// callEnds sees every call end, where an interceptor misses those whose
// request cannot be read.
type callEnds struct{ telemetry *Telemetry }

func (c callEnds) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if end, ok := event.(*stats.End); ok {
		c.telemetry.endCall(ctx, end.Error)
	}
}

func (callEnds) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (callEnds) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (callEnds) HandleConn(context.Context, stats.ConnStats)                       {}

type metadataCarrier metadata.MD

func (c metadataCarrier) Get(key string) string {
	if values := metadata.MD(c).Get(key); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c metadataCarrier) Set(key, value string) { metadata.MD(c).Set(key, value) }

func (c metadataCarrier) Keys() []string { return slices.Collect(maps.Keys(c)) }
