package rpc

import (
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func encodeModelMetadata(metadata *v2.ModelMetadata) *pb.ModelMetadataResponse {
	return &pb.ModelMetadataResponse{
		Name:     validText(metadata.Name),
		Versions: convertAll(metadata.Versions, validText),
		Platform: validText(metadata.Platform),
		Inputs:   convertAll(metadata.Inputs, encodeTensorMetadata),
		Outputs:  convertAll(metadata.Outputs, encodeTensorMetadata),
	}
}

func decodeModelMetadata(wire *pb.ModelMetadataResponse) *v2.ModelMetadata {
	return &v2.ModelMetadata{
		Name:     wire.GetName(),
		Versions: wire.GetVersions(),
		Platform: wire.GetPlatform(),
		Inputs:   convertAll(wire.GetInputs(), decodeTensorMetadata),
		Outputs:  convertAll(wire.GetOutputs(), decodeTensorMetadata),
	}
}

func encodeTensorMetadata(t v2.TensorMetadata) *pb.ModelMetadataResponse_TensorMetadata {
	return &pb.ModelMetadataResponse_TensorMetadata{
		Name:       validText(t.Name),
		Datatype:   string(t.Datatype),
		Shape:      t.Shape,
		Parameters: encodeParameters(t.Parameters),
	}
}

func decodeTensorMetadata(wire *pb.ModelMetadataResponse_TensorMetadata) v2.TensorMetadata {
	return v2.TensorMetadata{
		Name:       wire.GetName(),
		Datatype:   v2.Datatype(wire.GetDatatype()),
		Shape:      shapeOf(wire.GetShape()),
		Parameters: decodeParameters(wire.GetParameters()),
	}
}

func convertAll[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}
