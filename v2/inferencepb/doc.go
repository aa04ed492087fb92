// Package inferencepb is the gRPC messages and stubs of the Open Inference
// Protocol, with the extensions of Triton, MLServer and KServe that ortserve
// speaks.
//
// It is public so that a checker, such as the conformance package, can send
// requests that no correct client would and see replies exactly as they came.
// It validates nothing. To call or serve a model, use package rpc.
//
// The messages take the protocol's own names, in protobuf package "inference".
// A binary that links other Go stubs of the protocol as well panics at start-up
// unless GOLANG_PROTOBUF_REGISTRATION_CONFLICT=ignore is set.
package inferencepb

//go:generate go run ../internal/protogen -plugins protoc-gen-go,protoc-gen-go-grpc inference.proto model_repository.proto
