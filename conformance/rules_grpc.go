package conformance

import (
	"slices"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/conformance/internal/wire"
	"github.com/ortserve/ortserve/v2/inferencepb"
)

func grpcChecks() []check {
	return []check{
		{Rule{"grpc.raw-input", Required, "Raw input contents mean the same as typed ones.", specGRPC}, overGRPC, func(p *probe) {
			b := p.plain()
			p.must(b.matches(p.infer(raw(b.request))))
		}},
		{Rule{"grpc.one-form", Required, "A reply has raw contents for every output or for none, and never typed ones beside them.", specGRPC}, overGRPC, func(p *probe) {
			req := p.plain().request
			for _, req.Raw = range []bool{false, true} {
				message := p.infer(req).Message
				contents, outputs := len(message.GetRawOutputContents()), message.GetOutputs()
				p.expect(contents == 0 || contents == len(outputs), "%d raw contents for %d outputs", contents, len(outputs))
				for _, output := range outputs {
					p.expect(contents == 0 || proto.Size(output.GetContents()) == 0, "%q has both raw and typed contents", output.GetName())
				}
			}
		}},
		{Rule{"grpc.raw-reply", Recommended, "A raw request gets a raw reply, the only form from which tritonclient reads numbers.", tritonClient}, overGRPC, func(p *probe) {
			p.expect(len(p.infer(raw(p.plain().request)).Message.GetRawOutputContents()) > 0, "the reply has no raw contents")
		}},
		{Rule{"grpc.mixed-contents", Recommended, "An input with both raw and typed contents is refused.", specGRPC}, overGRPC, func(p *probe) {
			input := p.numeric().request.Inputs[0]
			p.refusesRaw(func(m *inferencepb.ModelInferRequest) {
				m.Inputs[0].Contents = wire.EncodeContents(input.Datatype, input.Values)
			})
		}},
		{Rule{"grpc.raw-count", Recommended, "A request with more raw contents than inputs is refused.", specGRPC}, overGRPC, func(p *probe) {
			p.refusesRaw(func(m *inferencepb.ModelInferRequest) {
				m.RawInputContents = append(m.RawInputContents, m.RawInputContents[0])
			})
		}},
		{Rule{"grpc.raw-length", Recommended, "Raw contents of the wrong length for their shape are refused.", specGRPC}, overGRPC, func(p *probe) {
			p.refusesRaw(func(m *inferencepb.ModelInferRequest) { m.RawInputContents[0] = append(m.RawInputContents[0], 0) })
		}},
		{Rule{"grpc.health", Extension, "The standard health service, which Kubernetes probes call, agrees with ServerReady.", grpcStandard}, overGRPC, func(p *probe) {
			var reply grpc_health_v1.HealthCheckResponse
			err := p.grpc.Invoke(p.ctx, "grpc.health.v1.Health/Check", &grpc_health_v1.HealthCheckRequest{}, &reply)
			p.works("health service", err)
			ready := p.tryCall(wire.ServerReady, "", "") == nil
			p.expect(!ready || reply.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING, "the server is ready, but its health is %s", reply.GetStatus())
		}},
		{Rule{"grpc.reflection", Extension, "Reflection lists the inference service.", grpcStandard}, overGRPC, func(p *probe) {
			// The two versions have the same messages.
			services, err := p.listServices("v1")
			if wire.ClassOf(err) == wire.Unimplemented {
				services, err = p.listServices("v1alpha")
			}
			p.works("reflection service", err)
			p.expect(slices.Contains(services, wire.Service), "it lists only %q", services)
		}},
	}
}

func (p *probe) refusesRaw(damage func(*inferencepb.ModelInferRequest)) {
	message := raw(p.numeric().request).Message()
	damage(message)
	_, err := p.grpc.InferMessage(p.ctx, message)
	p.invalid(err)
}

func (p *probe) listServices(version string) ([]string, error) {
	request := &grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}
	var names []string
	_, err := p.grpc.Converse(p.ctx, "grpc.reflection."+version+".ServerReflection/ServerReflectionInfo", []proto.Message{request},
		func(data []byte) (proto.Message, error) {
			var reply grpc_reflection_v1.ServerReflectionResponse
			err := proto.Unmarshal(data, &reply)
			for _, service := range reply.GetListServicesResponse().GetService() {
				names = append(names, service.GetName())
			}
			return &reply, err
		})
	return names, err
}
