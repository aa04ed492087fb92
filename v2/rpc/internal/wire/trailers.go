package wire

import (
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/v2/internal/cloudevents"
)

// CloudEventTrailers go where MLServer puts them over gRPC.
func CloudEventTrailers(model, id string) metadata.MD {
	trailers := metadata.MD{}
	cloudevents.Describe(model, id, func(name, value string) { trailers.Set(name, value) })
	return trailers
}
