package wire

import (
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
		wire[ValidText(name)] = EncodeParameter(value)
	}
	return wire
}

// EncodeParameter goes by reflection so that a Go caller's plain int or
// float32 is a number too.
func EncodeParameter(value any) *pb.InferParameter {
	param := new(pb.InferParameter)
	switch v := reflect.ValueOf(value); {
	case value == nil:
	case v.Kind() == reflect.Bool:
		param.ParameterChoice = &pb.InferParameter_BoolParam{BoolParam: v.Bool()}
	case v.Kind() == reflect.String:
		param.ParameterChoice = &pb.InferParameter_StringParam{StringParam: ValidText(v.String())}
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
		return ValidText(fmt.Sprint(value))
	}
	return strings.TrimSuffix(text.String(), "\n")
}
