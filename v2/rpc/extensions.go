package rpc

import (
	"cmp"
	"context"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

var errNoRepository = v2.Errorf(v2.Unimplemented, "this server has no model repository extension")

func (s *server) RepositoryIndex(ctx context.Context, req *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	repository, ok := s.service.(v2.Repository)
	if !ok {
		return nil, errNoRepository
	}
	entries, err := repository.RepositoryIndex(ctx, req.GetReady())
	return &pb.RepositoryIndexResponse{Models: wire.ConvertAll(entries, wire.EncodeIndexEntry)}, err
}

func (s *server) RepositoryModelLoad(ctx context.Context, req *pb.RepositoryModelLoadRequest) (*pb.RepositoryModelLoadResponse, error) {
	name, err := s.changeModel(ctx, req, v2.Repository.LoadModel)
	return &pb.RepositoryModelLoadResponse{ModelName: name, IsLoaded: true}, err
}

func (s *server) RepositoryModelUnload(ctx context.Context, req *pb.RepositoryModelUnloadRequest) (*pb.RepositoryModelUnloadResponse, error) {
	name, err := s.changeModel(ctx, req, v2.Repository.UnloadModel)
	return &pb.RepositoryModelUnloadResponse{ModelName: name, IsUnloaded: true}, err
}

// changeRequest is a load or an unload message.
type changeRequest interface {
	GetRepositoryName() string
	GetModelName() string
	GetParameters() map[string]*pb.ModelRepositoryParameter
}

func (s *server) changeModel(
	ctx context.Context, req changeRequest, change func(v2.Repository, context.Context, string, v2.Parameters) error,
) (string, error) {
	repository, ok := s.service.(v2.Repository)
	if !ok {
		return "", errNoRepository
	}
	// KServe puts the model's name where the others put the repository's.
	name := cmp.Or(req.GetModelName(), req.GetRepositoryName())
	if name == "" {
		return "", v2.Errorf(v2.Invalid, "model_name is empty: name a model from the repository index")
	}
	return name, change(repository, ctx, name, wire.DecodeRepositoryParameters(req.GetParameters()))
}

var errNoInspector = v2.Errorf(v2.Unimplemented, "this server has no model configuration or statistics extension")

func (s *server) ModelConfig(ctx context.Context, req *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	inspector, ok := s.service.(v2.Inspector)
	if !ok {
		return nil, errNoInspector
	}
	config, err := inspector.ModelConfig(ctx, req.GetName(), req.GetVersion())
	if err != nil {
		return nil, err
	}
	return &pb.ModelConfigResponse{Config: wire.EncodeConfig(config)}, nil
}

func (s *server) ModelStatistics(ctx context.Context, req *pb.ModelStatisticsRequest) (*pb.ModelStatisticsResponse, error) {
	inspector, ok := s.service.(v2.Inspector)
	if !ok {
		return nil, errNoInspector
	}
	statistics, err := inspector.ModelStatistics(ctx, req.GetName(), req.GetVersion())
	return &pb.ModelStatisticsResponse{ModelStats: wire.ConvertAll(statistics, wire.EncodeStatistics)}, err
}
