package rpc

import (
	"maps"
	"math"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// wireTensor is an input or an output message.
type wireTensor interface {
	GetName() string
	GetDatatype() string
	GetShape() []int64
	GetParameters() map[string]*pb.InferParameter
	GetContents() *pb.InferTensorContents
}

func decodeRequest(wire *pb.ModelInferRequest, maxRank int) (*v2.InferRequest, error) {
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

func decodeResponse(wire *pb.ModelInferResponse) (*v2.InferResponse, error) {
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
func decodeTensors[T wireTensor](wire []T, raw [][]byte, role string, maxRank int) ([]v2.Tensor, error) {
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

func encodeRequest(req *v2.InferRequest, raw bool) (*pb.ModelInferRequest, error) {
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

func encodeResponse(resp *v2.InferResponse, raw bool) (*pb.ModelInferResponse, error) {
	contents, rawContents, err := encodeData(resp.Outputs, raw)
	if err != nil {
		return nil, v2.Errorf(v2.Internal, "the model's reply is malformed: %w", err)
	}
	wire := &pb.ModelInferResponse{
		ModelName:         validText(resp.ModelName),
		ModelVersion:      validText(resp.ModelVersion),
		Id:                validText(resp.ID),
		Parameters:        encodeParameters(resp.Parameters),
		RawOutputContents: rawContents,
	}
	for i, t := range resp.Outputs {
		wire.Outputs = append(wire.Outputs, &pb.ModelInferResponse_InferOutputTensor{
			Name:       validText(t.Name),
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
