// Package wire converts between the types of v2 and the protocol's gRPC
// messages and statuses.
package wire

import (
	"errors"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// tensorMessage is an input or an output message.
type tensorMessage interface {
	GetName() string
	GetDatatype() string
	GetShape() []int64
	GetParameters() map[string]*pb.InferParameter
	GetContents() *pb.InferTensorContents
}

// DecodeRequest shares the message's memory.
func DecodeRequest(wire *pb.ModelInferRequest, maxRank int) (*v2.InferRequest, error) {
	inputs, err := decodeTensors(wire.GetInputs(), wire.GetRawInputContents(), "input", maxRank)
	if err != nil {
		return nil, err
	}
	req := &v2.InferRequest{
		ModelName:    wire.GetModelName(),
		ModelVersion: wire.GetModelVersion(),
		ID:           wire.GetId(),
		Parameters:   decodeParameters(wire.GetParameters()),
		Inputs:       inputs,
	}
	for _, output := range wire.GetOutputs() {
		req.Outputs = append(req.Outputs, v2.RequestedOutput{Name: output.GetName(), Parameters: decodeParameters(output.GetParameters())})
	}
	return req, nil
}

// DecodeResponse shares the message's memory.
func DecodeResponse(wire *pb.ModelInferResponse) (*v2.InferResponse, error) {
	outputs, err := decodeTensors(wire.GetOutputs(), wire.GetRawOutputContents(), "output", math.MaxInt)
	if err != nil {
		return nil, v2.Errorf(v2.Internal, "the server's reply is malformed: %w", err)
	}
	return &v2.InferResponse{
		ModelName:    wire.GetModelName(),
		ModelVersion: wire.GetModelVersion(),
		ID:           wire.GetId(),
		Parameters:   decodeParameters(wire.GetParameters()),
		Outputs:      outputs,
	}, nil
}

// decodeTensors shares the messages' memory. Role is "input" or "output".
func decodeTensors[T tensorMessage](wire []T, raw [][]byte, role string, maxRank int) ([]v2.Tensor, error) {
	var tensors []v2.Tensor
	for _, w := range wire {
		datatype, err := v2.ParseDatatype(w.GetDatatype())
		if err != nil {
			return nil, v2.Errorf(v2.Invalid, "%s %.200q: %w", role, w.GetName(), err)
		}
		if rank := len(w.GetShape()); rank > maxRank {
			return nil, v2.Errorf(v2.Invalid, "%s %.200q has %d dimensions, over the limit of %d: raise --max-tensor-rank",
				role, w.GetName(), rank, maxRank)
		}
		t := v2.Tensor{Name: w.GetName(), Datatype: datatype, Shape: shapeOf(w.GetShape()), Parameters: decodeParameters(w.GetParameters())}
		if len(raw) == 0 {
			if t.Data, err = decodeContents(t, w.GetContents()); err != nil {
				return nil, err
			}
		} else if field := filledField(w.GetContents(), ""); field != "" {
			return nil, v2.Errorf(v2.Invalid, "%[1]s %.200[2]q has %[3]s beside raw_%[1]s_contents: send every %[1]s raw, or every %[1]s typed",
				role, t.Name, field)
		}
		tensors = append(tensors, t)
	}
	if len(raw) > 0 && len(raw) != len(tensors) {
		return nil, v2.Errorf(v2.Invalid, "raw_%[1]s_contents has %[2]d entries for %[3]d %[1]ss: send one entry for each %[1]s, in the same order",
			role, len(raw), len(tensors))
	}
	for i, data := range raw {
		tensors[i].Data = data
		if _, err := tensors[i].Len(); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// shapeOf gives a scalar the empty shape that it has in JSON, in place of nil.
func shapeOf(dims []int64) []int64 {
	if dims == nil {
		return []int64{}
	}
	return dims
}

// EncodeRequest writes the inputs as raw contents if raw is set, or if one has no typed form.
func EncodeRequest(req *v2.InferRequest, raw bool) (*pb.ModelInferRequest, error) {
	if len(req.Fields) > 0 {
		return nil, v2.Errorf(v2.Invalid, "gRPC has no place for the request's fields %q: send them as parameters",
			slices.Sorted(maps.Keys(req.Fields)))
	}
	contents, rawContents, err := encodeData(req.Inputs, raw)
	if err != nil {
		return nil, err
	}
	wire := &pb.ModelInferRequest{
		ModelName:        req.ModelName,
		ModelVersion:     req.ModelVersion,
		Id:               req.ID,
		Parameters:       encodeParameters(req.Parameters),
		RawInputContents: rawContents,
	}
	for i, t := range req.Inputs {
		wire.Inputs = append(wire.Inputs, &pb.ModelInferRequest_InferInputTensor{
			Name:       t.Name,
			Datatype:   string(t.Datatype),
			Shape:      t.Shape,
			Parameters: encodeParameters(t.Parameters),
			Contents:   contents[i],
		})
	}
	for _, output := range req.Outputs {
		wire.Outputs = append(wire.Outputs, &pb.ModelInferRequest_InferRequestedOutputTensor{
			Name:       output.Name,
			Parameters: encodeParameters(output.Parameters),
		})
	}
	return wire, nil
}

// EncodeResponse writes the outputs as raw contents if raw is set, or if one has no typed form.
func EncodeResponse(resp *v2.InferResponse, raw bool) (*pb.ModelInferResponse, error) {
	contents, rawContents, err := encodeData(resp.Outputs, raw)
	if err != nil {
		return nil, v2.Errorf(v2.Internal, "the model's reply is malformed: %w", err)
	}
	wire := &pb.ModelInferResponse{
		ModelName:         ValidText(resp.ModelName),
		ModelVersion:      ValidText(resp.ModelVersion),
		Id:                ValidText(resp.ID),
		Parameters:        encodeParameters(resp.Parameters),
		RawOutputContents: rawContents,
	}
	for i, t := range resp.Outputs {
		wire.Outputs = append(wire.Outputs, &pb.ModelInferResponse_InferOutputTensor{
			Name:       ValidText(t.Name),
			Datatype:   string(t.Datatype),
			Shape:      t.Shape,
			Parameters: encodeParameters(t.Parameters),
			Contents:   contents[i],
		})
	}
	return wire, nil
}

// encodeData returns each tensor's typed contents, or else nil for each and
// their raw data. One tensor that needs raw contents makes them all raw.
func encodeData(tensors []v2.Tensor, raw bool) (contents []*pb.InferTensorContents, rawContents [][]byte, err error) {
	raw = raw || slices.ContainsFunc(tensors, needsRaw)
	contents = make([]*pb.InferTensorContents, len(tensors))
	for i, t := range tensors {
		if _, err := t.Len(); err != nil {
			return nil, nil, err
		}
		if raw {
			rawContents = append(rawContents, t.Data)
		} else if contents[i], err = encodeContents(t); err != nil {
			return nil, nil, err
		}
	}
	return contents, rawContents, nil
}

// DecodePart reads a stream's reply from model, in Triton's format or MLServer's.
func DecodePart(data []byte, model string) (*v2.InferResponse, error) {
	wrapped := &pb.ModelStreamInferResponse{InferResponse: new(pb.ModelInferResponse)}
	var target proto.Message = wrapped
	if isBareResponse(data, model) {
		target = wrapped.GetInferResponse()
	}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, target); err != nil {
		return nil, v2.Errorf(v2.Internal, "the server's reply is malformed: %w", err)
	}
	if message := wrapped.GetErrorMessage(); message != "" {
		return nil, errors.New(message)
	}
	return DecodeResponse(wrapped.GetInferResponse())
}

// isBareResponse tells MLServer's reply from Triton's, which has only two
// fields and an error where MLServer's has the model's name.
func isBareResponse(data []byte, model string) bool {
	for number, value := range fields(data) {
		if number > 2 && value != nil || number == 1 && string(value) == model {
			return true
		}
	}
	return false
}
