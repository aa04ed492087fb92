package rpc

import (
	"cmp"
	"context"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

var errNoRepository = v2.Errorf(v2.Unimplemented, "this server has no model repository extension")

func (s *server) RepositoryIndex(ctx context.Context, req *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	repository, ok := s.service.(v2.Repository)
	if !ok {
		return nil, errNoRepository
	}
	entries, err := repository.RepositoryIndex(ctx, req.GetReady())
	return &pb.RepositoryIndexResponse{Models: convertAll(entries, encodeIndexEntry)}, err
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
	return name, change(repository, ctx, name, decodeRepositoryParameters(req.GetParameters()))
}

func encodeIndexEntry(entry v2.IndexEntry) *pb.RepositoryIndexResponse_ModelIndex {
	return &pb.RepositoryIndexResponse_ModelIndex{
		Name:    validText(entry.Name),
		Version: validText(entry.Version),
		State:   string(entry.State),
		Reason:  validText(entry.Reason),
	}
}

func decodeIndexEntry(wire *pb.RepositoryIndexResponse_ModelIndex) v2.IndexEntry {
	// MLServer 1.7 spells a state as Python 3.11 prints its enum: "State.READY".
	state := v2.ModelState(strings.TrimPrefix(wire.GetState(), "State."))
	return v2.IndexEntry{Name: wire.GetName(), Version: wire.GetVersion(), State: state, Reason: wire.GetReason()}
}
