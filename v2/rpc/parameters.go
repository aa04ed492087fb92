package rpc

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func decodeParameters(wire map[string]*pb.InferParameter) v2.Parameters {
	if len(wire) == 0 {
		return nil
	}
	params := make(v2.Parameters, len(wire))
	for name, param := range wire {
		params[name] = decodeParameter(param)
	}
	return params
}

func decodeParameter(param *pb.InferParameter) any {
	switch choice := param.GetParameterChoice().(type) {
	case *pb.InferParameter_BoolParam:
		return choice.BoolParam
	case *pb.InferParameter_Int64Param:
		return choice.Int64Param
	case *pb.InferParameter_StringParam:
		return choice.StringParam
	case *pb.InferParameter_DoubleParam:
		return choice.DoubleParam
	case *pb.InferParameter_Uint64Param:
		if choice.Uint64Param <= math.MaxInt64 {
			return int64(choice.Uint64Param)
		}
		return choice.Uint64Param
	default:
		return nil
	}
}

func encodeParameters(params v2.Parameters) map[string]*pb.InferParameter {
	if len(params) == 0 {
		return nil
	}
	wire := make(map[string]*pb.InferParameter, len(params))
	for name, value := range params {
		wire[validText(name)] = encodeParameter(value)
	}
	return wire
}

// encodeParameter goes by reflection so that a Go caller's plain int or
// float32 is a number too.
func encodeParameter(value any) *pb.InferParameter {
	param := new(pb.InferParameter)
	switch v := reflect.ValueOf(value); {
	case value == nil:
	case v.Kind() == reflect.Bool:
		param.ParameterChoice = &pb.InferParameter_BoolParam{BoolParam: v.Bool()}
	case v.Kind() == reflect.String:
		param.ParameterChoice = &pb.InferParameter_StringParam{StringParam: validText(v.String())}
	case v.CanInt():
		param.ParameterChoice = &pb.InferParameter_Int64Param{Int64Param: v.Int()}
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		param.ParameterChoice = &pb.InferParameter_Int64Param{Int64Param: int64(v.Uint())}
	default:
		param.ParameterChoice = &pb.InferParameter_StringParam{StringParam: jsonText(value)}
		param.ProtoReflect().SetUnknown(newerKind(v))
	}
	return param
}

// newerKind encodes v as a double or a uint64, if it is one, to follow its
// text on the wire. A parser keeps the last member of a oneof that it knows.
// So stubs that have these kinds get the number, and those of MLServer and
// KServe, which would see it as unset, get the text.
func newerKind(v reflect.Value) []byte {
	var param pb.InferParameter
	switch {
	case v.CanUint():
		param.ParameterChoice = &pb.InferParameter_Uint64Param{Uint64Param: v.Uint()}
	case v.CanFloat():
		param.ParameterChoice = &pb.InferParameter_DoubleParam{DoubleParam: v.Float()}
	default:
		return nil
	}
	// A number always encodes.
	data, _ := proto.Marshal(&param)
	return data
}

func jsonText(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		// JSON has no spelling for NaN and the infinities.
		return validText(fmt.Sprint(value))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// decodeRepositoryParameters gives bytes in base64, as they come over REST.
func decodeRepositoryParameters(wire map[string]*pb.ModelRepositoryParameter) v2.Parameters {
	if len(wire) == 0 {
		return nil
	}
	params := make(v2.Parameters, len(wire))
	for name, param := range wire {
		switch choice := param.GetParameterChoice().(type) {
		case *pb.ModelRepositoryParameter_BoolParam:
			params[name] = choice.BoolParam
		case *pb.ModelRepositoryParameter_Int64Param:
			params[name] = choice.Int64Param
		case *pb.ModelRepositoryParameter_StringParam:
			params[name] = choice.StringParam
		case *pb.ModelRepositoryParameter_BytesParam:
			params[name] = base64.StdEncoding.EncodeToString(choice.BytesParam)
		default:
			params[name] = nil
		}
	}
	return params
}

// encodeRepositoryParameters sends Triton's "file:" parameters as bytes.
func encodeRepositoryParameters(params v2.Parameters) (map[string]*pb.ModelRepositoryParameter, error) {
	wire := make(map[string]*pb.ModelRepositoryParameter, len(params))
	for name, value := range params {
		param := new(pb.ModelRepositoryParameter)
		switch choice := encodeParameter(value).GetParameterChoice().(type) {
		case *pb.InferParameter_BoolParam:
			param.ParameterChoice = &pb.ModelRepositoryParameter_BoolParam{BoolParam: choice.BoolParam}
		case *pb.InferParameter_Int64Param:
			param.ParameterChoice = &pb.ModelRepositoryParameter_Int64Param{Int64Param: choice.Int64Param}
		case *pb.InferParameter_StringParam:
			param.ParameterChoice = &pb.ModelRepositoryParameter_StringParam{StringParam: choice.StringParam}
		}
		if strings.HasPrefix(name, "file:") {
			content, err := base64.StdEncoding.DecodeString(param.GetStringParam())
			if err != nil {
				return nil, v2.Errorf(v2.Invalid, "parameter %q must be a file's content in base64: %w", name, err)
			}
			param.ParameterChoice = &pb.ModelRepositoryParameter_BytesParam{BytesParam: content}
		}
		wire[name] = param
	}
	return wire, nil
}
