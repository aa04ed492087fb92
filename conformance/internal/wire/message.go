package wire

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/v2/inferencepb"
)

// Message encodes the request for gRPC. Half-precision inputs have no typed
// field, so one of them makes the whole request raw.
func (r Request) Message() *inferencepb.ModelInferRequest {
	raw := r.Raw || slices.ContainsFunc(r.Inputs, func(t Tensor) bool { return IsHalf(t.Datatype) })
	message := &inferencepb.ModelInferRequest{ModelName: r.Model, ModelVersion: r.Version, Id: r.ID, Parameters: EncodeParameters(r.Parameters)}
	for _, input := range r.Inputs {
		tensor := &inferencepb.ModelInferRequest_InferInputTensor{
			Name: input.Name, Datatype: input.Datatype, Shape: input.Shape, Parameters: EncodeParameters(input.Parameters),
		}
		if raw {
			message.RawInputContents = append(message.RawInputContents, Pack(input.Datatype, input.Values))
		} else {
			tensor.Contents = EncodeContents(input.Datatype, input.Values)
		}
		message.Inputs = append(message.Inputs, tensor)
	}
	for _, output := range r.Outputs {
		message.Outputs = append(message.Outputs,
			&inferencepb.ModelInferRequest_InferRequestedOutputTensor{Name: output.Name, Parameters: EncodeParameters(output.Parameters)})
	}
	return message
}

func parseMessage(message *inferencepb.ModelInferResponse) (*Reply, error) {
	reply := &Reply{
		Model: message.GetModelName(), Version: message.GetModelVersion(), ID: message.GetId(),
		Parameters: DecodeParameters(message.GetParameters()), Message: message,
	}
	raw := message.GetRawOutputContents()
	for i, tensor := range message.GetOutputs() {
		output := Tensor{Name: tensor.GetName(), Datatype: tensor.GetDatatype(), Shape: tensor.GetShape(), Raw: i < len(raw)}
		output.Values = DecodeContents(output.Datatype, tensor.GetContents())
		if output.Raw {
			var err error
			if output.Values, err = Unpack(output.Datatype, raw[i]); err != nil {
				return nil, fmt.Errorf("output %q: %w", output.Name, err)
			}
		}
		reply.Outputs = append(reply.Outputs, output)
	}
	return reply, nil
}

// EncodeContents puts values in the field that their datatype uses.
func EncodeContents(datatype string, values []any) *inferencepb.InferTensorContents {
	c := &inferencepb.InferTensorContents{}
	wide := Bits(datatype) == 64
	for _, value := range values {
		switch v := value.(type) {
		case bool:
			c.BoolContents = append(c.BoolContents, v)
		case string:
			c.BytesContents = append(c.BytesContents, []byte(v))
		case int64:
			if wide {
				c.Int64Contents = append(c.Int64Contents, v)
			} else {
				c.IntContents = append(c.IntContents, int32(v))
			}
		case uint64:
			if wide {
				c.Uint64Contents = append(c.Uint64Contents, v)
			} else {
				c.UintContents = append(c.UintContents, uint32(v))
			}
		case float64:
			if wide {
				c.Fp64Contents = append(c.Fp64Contents, v)
			} else {
				c.Fp32Contents = append(c.Fp32Contents, float32(v))
			}
		}
	}
	return c
}

// DecodeContents reads the one field that the datatype uses.
func DecodeContents(datatype string, c *inferencepb.InferTensorContents) []any {
	switch datatype {
	case "BOOL":
		return convert(c.GetBoolContents(), func(v bool) any { return v })
	case "BYTES":
		return convert(c.GetBytesContents(), func(v []byte) any { return string(v) })
	case "INT8", "INT16", "INT32":
		return convert(c.GetIntContents(), func(v int32) any { return int64(v) })
	case "INT64":
		return convert(c.GetInt64Contents(), func(v int64) any { return v })
	case "UINT8", "UINT16", "UINT32":
		return convert(c.GetUintContents(), func(v uint32) any { return uint64(v) })
	case "UINT64":
		return convert(c.GetUint64Contents(), func(v uint64) any { return v })
	case "FP32":
		return convert(c.GetFp32Contents(), func(v float32) any { return float64(v) })
	case "FP64":
		return convert(c.GetFp64Contents(), func(v float64) any { return v })
	default:
		return nil
	}
}

func convert[T any](items []T, element func(T) any) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = element(item)
	}
	return values
}

// EncodeParameters sends what gRPC has no type for, such as a list, as JSON text.
func EncodeParameters(parameters map[string]any) map[string]*inferencepb.InferParameter {
	encoded := map[string]*inferencepb.InferParameter{}
	for name, value := range parameters {
		if number, ok := value.(json.Number); ok {
			if value = parseNumber("INT64", number); value == number {
				value = parseNumber("FP64", number)
			}
		}
		parameter := &inferencepb.InferParameter{}
		switch v := value.(type) {
		case bool:
			parameter.ParameterChoice = &inferencepb.InferParameter_BoolParam{BoolParam: v}
		case int:
			parameter.ParameterChoice = &inferencepb.InferParameter_Int64Param{Int64Param: int64(v)}
		case int64:
			parameter.ParameterChoice = &inferencepb.InferParameter_Int64Param{Int64Param: v}
		case float64:
			parameter.ParameterChoice = &inferencepb.InferParameter_DoubleParam{DoubleParam: v}
		case string:
			parameter.ParameterChoice = &inferencepb.InferParameter_StringParam{StringParam: v}
		default:
			text, _ := json.Marshal(v) // It came from JSON.
			parameter.ParameterChoice = &inferencepb.InferParameter_StringParam{StringParam: string(text)}
		}
		encoded[name] = parameter
	}
	return encoded
}

// DecodeParameters gives parameters the types that [ParseJSON] would.
func DecodeParameters(parameters map[string]*inferencepb.InferParameter) map[string]any {
	decoded := map[string]any{}
	for name, parameter := range parameters {
		for _, choice := range messageValue(parameter.ProtoReflect()) {
			decoded[name] = choice
		}
	}
	return decoded
}
