package rpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc"
)

type change struct {
	action, name string
	params       v2.Parameters
}

type repository struct {
	echo
	changes chan change
}

func (repository) RepositoryIndex(_ context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	entries := []v2.IndexEntry{{Name: "a", Version: "1", State: v2.StateReady}, {Name: "b\xff", State: v2.StateUnavailable, Reason: "bad \xfe"}}
	if readyOnly {
		return entries[:1], nil
	}
	return entries, nil
}

func (r repository) LoadModel(_ context.Context, name string, params v2.Parameters) error {
	if name == "absent" {
		return v2.Errorf(v2.NotFound, "no such model")
	}
	r.changes <- change{"load", name, params}
	return nil
}

func (r repository) UnloadModel(_ context.Context, name string, params v2.Parameters) error {
	r.changes <- change{"unload", name, params}
	return nil
}

func TestRepositorySpellings(t *testing.T) {
	service := repository{changes: make(chan change, 1)}
	conn := serve(t, service, rpc.Options{})
	for name, client := range map[string]pb.ModelRepositoryServiceClient{
		"inference service": pb.NewGRPCInferenceServiceClient(conn), "MLServer's own service": pb.NewModelRepositoryServiceClient(conn),
	} {
		t.Run(name, func(t *testing.T) {
			// Triton's and MLServer's, the same with a repository, and KServe's.
			for _, fields := range [][2]string{{"", "m"}, {"main", "m"}, {"m", ""}} {
				loaded, err := client.RepositoryModelLoad(t.Context(), &pb.RepositoryModelLoadRequest{RepositoryName: fields[0], ModelName: fields[1]})
				require.NoError(t, err)
				assert.Equal(t, change{"load", "m", nil}, <-service.changes)
				assert.Equal(t, "m", loaded.GetModelName())
				assert.True(t, loaded.GetIsLoaded())

				unloaded, err := client.RepositoryModelUnload(t.Context(), &pb.RepositoryModelUnloadRequest{RepositoryName: fields[0], ModelName: fields[1]})
				require.NoError(t, err)
				assert.Equal(t, change{"unload", "m", nil}, <-service.changes)
				assert.True(t, unloaded.GetIsUnloaded())
			}
			_, err := client.RepositoryModelLoad(t.Context(), &pb.RepositoryModelLoadRequest{})
			requireStatus(t, err, codes.InvalidArgument, "model_name")
			index, err := client.RepositoryIndex(t.Context(), &pb.RepositoryIndexRequest{Ready: true})
			require.NoError(t, err)
			assert.Len(t, index.GetModels(), 1)
		})
	}
}

func TestClientRepository(t *testing.T) {
	service := repository{changes: make(chan change, 1)}
	client := rpc.NewClient(serve(t, service, rpc.Options{}))
	index, err := client.RepositoryIndex(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, []v2.IndexEntry{
		{Name: "a", Version: "1", State: v2.StateReady}, {Name: "b\uFFFD", State: v2.StateUnavailable, Reason: "bad \uFFFD"},
	}, index)

	params := v2.Parameters{"config": "{}", "file:1/model.onnx": "/wA=", "unload_dependents": true, "count": int64(2)}
	require.NoError(t, client.LoadModel(t.Context(), "m", params))
	assert.Equal(t, change{"load", "m", params}, <-service.changes)
	require.NoError(t, client.UnloadModel(t.Context(), "m", params))
	assert.Equal(t, change{"unload", "m", params}, <-service.changes)
	assert.Equal(t, v2.NotFound, v2.KindOf(client.LoadModel(t.Context(), "absent", nil)))
}

// kserve reads a model's name from the first field, as KServe's server does.
type kserve struct {
	pb.UnimplementedGRPCInferenceServiceServer
}

func (kserve) ServerMetadata(context.Context, *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	return &pb.ServerMetadataResponse{Name: "kserve"}, nil
}

func (kserve) RepositoryModelLoad(_ context.Context, req *pb.RepositoryModelLoadRequest) (*pb.RepositoryModelLoadResponse, error) {
	if req.GetRepositoryName() != "m" {
		return nil, status.Error(codes.NotFound, "no such model")
	}
	return &pb.RepositoryModelLoadResponse{}, nil
}

func TestClientLoadsOnKServe(t *testing.T) {
	server := grpc.NewServer()
	pb.RegisterGRPCInferenceServiceServer(server, kserve{})
	client := rpc.NewClient(connect(t, server))
	require.NoError(t, client.LoadModel(t.Context(), "m", nil))
	assert.Equal(t, v2.NotFound, v2.KindOf(client.LoadModel(t.Context(), "other", nil)))
}

type inspector struct {
	echo
	config     v2.ModelConfig
	statistics []v2.ModelStatistics
}

func (i inspector) ModelConfig(context.Context, string, string) (*v2.ModelConfig, error) {
	return &i.config, nil
}

func (i inspector) ModelStatistics(context.Context, string, string) ([]v2.ModelStatistics, error) {
	return i.statistics, nil
}

func TestModelConfig(t *testing.T) {
	config := v2.ModelConfig{
		ModelMetadata: v2.ModelMetadata{
			Name: "m", Versions: []string{"1", "3"}, Platform: "onnxruntime_onnx",
			Inputs:  []v2.TensorMetadata{{Name: "x", Datatype: v2.Bytes, Shape: []int64{-1, 4}, Optional: true}},
			Outputs: []v2.TensorMetadata{{Name: "y", Datatype: v2.BF16, Shape: []int64{-1}}},
		},
		Backend: "onnxruntime",
	}
	batched := config
	batched.MaxBatchSize, batched.MaxQueueDelay, batched.OnGPU = 8, 5*time.Millisecond, true
	for _, c := range []struct {
		config v2.ModelConfig
		dims   []int64
	}{{config, []int64{-1, 4}}, {batched, []int64{4}}} {
		conn := serve(t, inspector{config: c.config}, rpc.Options{})
		reply, err := pb.NewGRPCInferenceServiceClient(conn).ModelConfig(t.Context(), &pb.ModelConfigRequest{Name: "m"})
		require.NoError(t, err)
		assert.Equal(t, c.dims, reply.GetConfig().GetInput()[0].GetDims())
		assert.Equal(t, pb.DataType_TYPE_STRING, reply.GetConfig().GetInput()[0].GetDataType())
		assert.Equal(t, c.config.MaxBatchSize > 0, reply.GetConfig().GetDynamicBatching() != nil)

		got, err := rpc.NewClient(conn).ModelConfig(t.Context(), "m", "")
		require.NoError(t, err)
		assert.Equal(t, c.config, *got)
	}
}

func TestModelStatistics(t *testing.T) {
	used := v2.ModelStatistics{
		Name: "a", Version: "2", LastInference: time.UnixMilli(1_700_000_000_123), InferenceCount: 9, ExecutionCount: 3,
		Success: v2.Timing{Count: 4, Total: 40}, Fail: v2.Timing{Count: 1, Total: 10},
		Queue: v2.Timing{Count: 4, Total: 5}, Compute: v2.Timing{Count: 4, Total: 30},
	}
	conn := serve(t, inspector{statistics: []v2.ModelStatistics{used, {Name: "b"}}}, rpc.Options{})
	got, err := rpc.NewClient(conn).ModelStatistics(t.Context(), "", "")
	require.NoError(t, err)
	assert.Equal(t, []v2.ModelStatistics{used, {Name: "b", Version: "1"}}, got)

	reply, err := pb.NewGRPCInferenceServiceClient(conn).ModelStatistics(t.Context(), &pb.ModelStatisticsRequest{})
	require.NoError(t, err)
	timings := reply.GetModelStats()[1].GetInferenceStats().ProtoReflect()
	for i := range timings.Descriptor().Fields().Len() {
		field := timings.Descriptor().Fields().Get(i)
		assert.True(t, timings.Has(field), field.Name())
	}
}

func TestAbsentExtensionsAreUnimplemented(t *testing.T) {
	ctx, client := t.Context(), rpc.NewClient(serve(t, echo{}, rpc.Options{}))
	_, indexErr := client.RepositoryIndex(ctx, false)
	_, configErr := client.ModelConfig(ctx, "m", "")
	_, statisticsErr := client.ModelStatistics(ctx, "", "")
	for _, err := range []error{indexErr, configErr, statisticsErr, client.LoadModel(ctx, "m", nil), client.UnloadModel(ctx, "m", nil)} {
		assert.Equal(t, v2.Unimplemented, v2.KindOf(err))
	}
}
