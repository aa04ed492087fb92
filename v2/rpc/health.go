package rpc

import (
	"context"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// watchInterval is how often Watch asks the service, which announces nothing.
const watchInterval = 250 * time.Millisecond

// probes are the names that a health check may ask about.
var probes = map[string]func(v2.Service, context.Context) (bool, error){
	"":          v2.Service.ServerReady,
	"readiness": v2.Service.ServerReady,
	"liveness":  v2.Service.ServerLive,

	pb.GRPCInferenceService_ServiceDesc.ServiceName: v2.Service.ServerReady,
}

// health is grpc.health.v1, which Kubernetes and load balancers probe.
type health struct {
	healthpb.UnimplementedHealthServer
	service  v2.Service
	stopping <-chan struct{}
}

func (h health) status(ctx context.Context, name string) healthpb.HealthCheckResponse_ServingStatus {
	probe, known := probes[name]
	if !known {
		return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if ok, err := probe(h.service, ctx); !ok || err != nil {
		return healthpb.HealthCheckResponse_NOT_SERVING
	}
	return healthpb.HealthCheckResponse_SERVING
}

func (h health) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	status := h.status(ctx, req.GetService())
	if status == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, v2.Errorf(v2.NotFound, `unknown service %.200q: use "", "readiness" or "liveness"`, req.GetService())
	}
	return &healthpb.HealthCheckResponse{Status: status}, nil
}

func (h health) List(ctx context.Context, _ *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := make(map[string]*healthpb.HealthCheckResponse, len(probes))
	for name := range probes {
		statuses[name] = &healthpb.HealthCheckResponse{Status: h.status(ctx, name)}
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

func (h health) Watch(req *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ctx := stream.Context()
	ticks := time.Tick(watchInterval)
	sent := healthpb.HealthCheckResponse_UNKNOWN
	for {
		if status := h.status(ctx, req.GetService()); status != sent {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: status}); err != nil {
				return err
			}
			sent = status
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-h.stopping:
			return errStopping
		case <-ticks:
		}
	}
}
