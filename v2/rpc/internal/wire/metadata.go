package wire

import (
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// EncodeModelMetadata is the reply to ModelMetadata.
func EncodeModelMetadata(metadata *v2.ModelMetadata) *pb.ModelMetadataResponse {
	return &pb.ModelMetadataResponse{
		Name:     ValidText(metadata.Name),
		Versions: ConvertAll(metadata.Versions, ValidText),
		Platform: ValidText(metadata.Platform),
		Inputs:   ConvertAll(metadata.Inputs, encodeTensorMetadata),
		Outputs:  ConvertAll(metadata.Outputs, encodeTensorMetadata),
	}
}

// DecodeModelMetadata is the inverse of [EncodeModelMetadata].
func DecodeModelMetadata(wire *pb.ModelMetadataResponse) *v2.ModelMetadata {
	return &v2.ModelMetadata{
		Name:     wire.GetName(),
		Versions: wire.GetVersions(),
		Platform: wire.GetPlatform(),
		Inputs:   ConvertAll(wire.GetInputs(), decodeTensorMetadata),
		Outputs:  ConvertAll(wire.GetOutputs(), decodeTensorMetadata),
	}
}

func encodeTensorMetadata(t v2.TensorMetadata) *pb.ModelMetadataResponse_TensorMetadata {
	return &pb.ModelMetadataResponse_TensorMetadata{
		Name:       ValidText(t.Name),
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

// ConvertAll returns what convert makes of each value.
func ConvertAll[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}
