package rpc

import (
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func registerReflection(server *grpc.Server, format StreamFormat) {
	options := reflection.ServerOptions{Services: server}
	if format == StreamMLServer {
		options.DescriptorResolver = mlserverDescriptors{}
	}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(options))
	// Older releases of grpcurl and Python's client know only this one.
	grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options))
}

// mlserverDescriptors are the linked descriptors, except that ModelStreamInfer
// has the reply that StreamMLServer sends.
type mlserverDescriptors struct{}

var mlserverFiles = sync.OnceValues(func() (*protoregistry.Files, error) {
	inference := protodesc.ToFileDescriptorProto(pb.File_inference_proto)
	for _, method := range inference.GetService()[0].GetMethod() {
		if method.GetName() == "ModelStreamInfer" {
			method.OutputType = new(".inference.ModelInferResponse")
		}
	}
	return protodesc.NewFiles(&descriptorpb.FileDescriptorSet{
		File: []*descriptorpb.FileDescriptorProto{inference, protodesc.ToFileDescriptorProto(pb.File_model_repository_proto)},
	})
})

func (mlserverDescriptors) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	return findDescriptor((*protoregistry.Files).FindFileByPath, path)
}

func (mlserverDescriptors) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	return findDescriptor((*protoregistry.Files).FindDescriptorByName, name)
}

func findDescriptor[Key, Descriptor any](find func(*protoregistry.Files, Key) (Descriptor, error), key Key) (found Descriptor, err error) {
	files, err := mlserverFiles()
	if err != nil {
		return found, err
	}
	if found, err = find(files, key); err == nil {
		return found, nil
	}
	return find(protoregistry.GlobalFiles, key)
}
