package conformance_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/conformance/internal/wire"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

type fakeGRPC struct {
	pb.UnimplementedGRPCInferenceServiceServer
	*fake
}

func (s *fake) grpcServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options, grpc.MaxRecvMsgSize(64<<20))...)
	pb.RegisterGRPCInferenceServiceServer(server, fakeGRPC{fake: s})
	checker := health.NewServer()
	if s.has("is never SERVING") {
		checker.Shutdown()
	}
	grpc_health_v1.RegisterHealthServer(server, checker)
	reflected := server
	if s.has("reflects nothing") {
		reflected = grpc.NewServer()
	}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(reflection.ServerOptions{Services: reflected}))
	return server
}

func (s fakeGRPC) status(err error) error {
	f, _ := errors.AsType[failure](err)
	code, ok := map[int]codes.Code{http.StatusBadRequest: codes.InvalidArgument, http.StatusNotFound: codes.NotFound}[f.status]
	if !ok || s.has("has one gRPC code") {
		code = codes.Internal
	}
	return status.Error(code, f.text)
}

// answer fills reply from the JSON that REST would send, under field if one is given.
func answer[M proto.Message](s fakeGRPC, reply M, field string, op wire.Op, name, version string) (M, error) {
	body, err := s.call(op, name, version)
	if err != nil {
		return reply, s.status(err)
	}
	if metadata, ok := body.(object); ok && s.has("has other metadata over gRPC") {
		metadata["version"], metadata["platform"] = "0.9", "other"
	}
	if field != "" {
		body = object{field: body}
	}
	data, err := json.Marshal(body)
	return reply, errors.Join(err, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, reply))
}

func (s fakeGRPC) ServerLive(context.Context, *pb.ServerLiveRequest) (*pb.ServerLiveResponse, error) {
	return answer(s, &pb.ServerLiveResponse{}, "", wire.ServerLive, "", "")
}

func (s fakeGRPC) ServerReady(context.Context, *pb.ServerReadyRequest) (*pb.ServerReadyResponse, error) {
	return answer(s, &pb.ServerReadyResponse{}, "", wire.ServerReady, "", "")
}

func (s fakeGRPC) ServerMetadata(context.Context, *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	return answer(s, &pb.ServerMetadataResponse{}, "", wire.ServerMetadata, "", "")
}

func (s fakeGRPC) ModelReady(_ context.Context, r *pb.ModelReadyRequest) (*pb.ModelReadyResponse, error) {
	return answer(s, &pb.ModelReadyResponse{}, "", wire.ModelReady, r.GetName(), r.GetVersion())
}

func (s fakeGRPC) ModelMetadata(_ context.Context, r *pb.ModelMetadataRequest) (*pb.ModelMetadataResponse, error) {
	return answer(s, &pb.ModelMetadataResponse{}, "", wire.ModelMetadata, r.GetName(), r.GetVersion())
}

func (s fakeGRPC) ModelConfig(_ context.Context, r *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	return answer(s, &pb.ModelConfigResponse{}, "config", wire.ModelConfig, r.GetName(), r.GetVersion())
}

func (s fakeGRPC) ModelStatistics(_ context.Context, r *pb.ModelStatisticsRequest) (*pb.ModelStatisticsResponse, error) {
	return answer(s, &pb.ModelStatisticsResponse{}, "", wire.ModelStatistics, r.GetName(), r.GetVersion())
}

func (s fakeGRPC) RepositoryIndex(_ context.Context, r *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	op := wire.Index
	if r.GetReady() {
		op = wire.ReadyIndex
	}
	return answer(s, &pb.RepositoryIndexResponse{}, "models", op, "", "")
}

func (s fakeGRPC) RepositoryModelLoad(_ context.Context, r *pb.RepositoryModelLoadRequest) (*pb.RepositoryModelLoadResponse, error) {
	return answer(s, &pb.RepositoryModelLoadResponse{}, "", wire.Load, r.GetModelName(), "")
}

func (s fakeGRPC) RepositoryModelUnload(_ context.Context, r *pb.RepositoryModelUnloadRequest) (*pb.RepositoryModelUnloadResponse, error) {
	return answer(s, &pb.RepositoryModelUnloadResponse{}, "", wire.Unload, r.GetModelName(), "")
}

func (s fakeGRPC) decode(m *pb.ModelInferRequest) (wire.Request, error) {
	raw := m.GetRawInputContents()
	req := wire.Request{Model: m.GetModelName(), Version: m.GetModelVersion(), ID: m.GetId(), Parameters: wire.DecodeParameters(m.GetParameters()), Raw: len(raw) > 0}
	if req.Raw && len(raw) != len(m.GetInputs()) && !s.has("ignores spare raw contents") {
		return req, invalid("each input needs one raw contents")
	}
	for i, t := range m.GetInputs() {
		input := wire.Tensor{Name: t.GetName(), Datatype: t.GetDatatype(), Shape: t.GetShape(), Values: wire.DecodeContents(t.GetDatatype(), t.GetContents())}
		if req.Raw {
			if len(input.Values) > 0 && !s.has("prefers raw contents") {
				return req, invalid("an input has both kinds of contents")
			}
			var err error
			if input.Values, err = s.unpack(input.Datatype, raw[i]); err != nil {
				return req, err
			}
		}
		if s.has("reverses gRPC inputs") {
			slices.Reverse(input.Values)
		}
		req.Inputs = append(req.Inputs, input)
	}
	for _, output := range m.GetOutputs() {
		req.Outputs = append(req.Outputs, wire.Output{Name: output.GetName(), Parameters: wire.DecodeParameters(output.GetParameters())})
	}
	return req, nil
}

func (s fakeGRPC) encode(reply *wire.Reply, raw bool) *pb.ModelInferResponse {
	m := &pb.ModelInferResponse{ModelName: reply.Model, ModelVersion: reply.Version, Id: reply.ID, Parameters: wire.EncodeParameters(reply.Parameters)}
	raw = raw && !s.has("never answers raw")
	for _, output := range reply.Outputs {
		t := &pb.ModelInferResponse_InferOutputTensor{Name: output.Name, Datatype: output.Datatype, Shape: output.Shape}
		if raw {
			m.RawOutputContents = append(m.RawOutputContents, wire.Pack(output.Datatype, output.Values))
		}
		if !raw || s.has("answers in both forms") {
			t.Contents = wire.EncodeContents(output.Datatype, output.Values)
		}
		m.Outputs = append(m.Outputs, t)
	}
	return m
}

func (s fakeGRPC) ModelInfer(ctx context.Context, m *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	stream, _ := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string })
	if s.has("crashes on gzip messages") && stream.RecvCompress() == "gzip" {
		return nil, s.status(errInternal)
	}
	req, err := s.decode(m)
	if err != nil {
		return nil, s.status(err)
	}
	reply, err := s.infer(req)
	if err != nil {
		return nil, s.status(err)
	}
	return s.encode(reply, req.Raw), nil
}

func (s fakeGRPC) ModelStreamInfer(stream pb.GRPCInferenceService_ModelStreamInferServer) error {
	for {
		m, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.streamOne(stream, m); err != nil || s.has("reads one request of a stream") {
			return err
		}
	}
}

func (s fakeGRPC) streamOne(stream grpc.ServerStream, m *pb.ModelInferRequest) error {
	req, err := s.decode(m)
	if err != nil {
		return s.status(err)
	}
	replies, err := s.stream(req)
	if err != nil && s.bareStream {
		return s.status(err)
	} else if err != nil {
		return stream.SendMsg(&pb.ModelStreamInferResponse{ErrorMessage: err.Error()})
	}
	for _, reply := range replies {
		var message proto.Message = &pb.ModelStreamInferResponse{InferResponse: s.encode(reply, req.Raw)}
		if s.bareStream {
			message = s.encode(reply, req.Raw)
		}
		if err := stream.SendMsg(message); err != nil {
			return err
		}
	}
	return nil
}
