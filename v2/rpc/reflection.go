package rpc

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func registerReflection(server *grpc.Server, format StreamFormat) {
	options := reflection.ServerOptions{Services: server}
	if format == StreamMLServer {
		options.DescriptorResolver = mlserverDescriptors()
	}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(options))
	// Older releases of grpcurl and Python's client know only this one.
	grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options))
}

// mlserverDescriptors are the linked descriptors, except that ModelStreamInfer
// has the reply that StreamMLServer sends.
func mlserverDescriptors() *protoregistry.Files {
	inference := protodesc.ToFileDescriptorProto(pb.File_inference_proto)
	for _, method := range inference.GetService()[0].GetMethod() {
		if method.GetName() == "ModelStreamInfer" {
			method.OutputType = new(".inference.ModelInferResponse")
		}
	}
	// They are as valid as the linked ones.
	files, _ := protodesc.NewFiles(&descriptorpb.FileDescriptorSet{
		File: []*descriptorpb.FileDescriptorProto{inference, protodesc.ToFileDescriptorProto(pb.File_model_repository_proto)},
	})
	for linked := range protoregistry.GlobalFiles.RangeFiles {
		_ = files.RegisterFile(linked) // It refuses the two that it has.
	}
	return files
}
