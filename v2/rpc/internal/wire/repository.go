package wire

import (
	"encoding/base64"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// EncodeIndexEntry is one model of the reply to RepositoryIndex.
func EncodeIndexEntry(entry v2.IndexEntry) *pb.RepositoryIndexResponse_ModelIndex {
	return &pb.RepositoryIndexResponse_ModelIndex{
		Name:    ValidText(entry.Name),
		Version: ValidText(entry.Version),
		State:   string(entry.State),
		Reason:  ValidText(entry.Reason),
	}
}

// DecodeIndexEntry is the inverse of [EncodeIndexEntry].
func DecodeIndexEntry(wire *pb.RepositoryIndexResponse_ModelIndex) v2.IndexEntry {
	// MLServer 1.7 spells a state as Python 3.11 prints its enum: "State.READY".
	state := v2.ModelState(strings.TrimPrefix(wire.GetState(), "State."))
	return v2.IndexEntry{Name: wire.GetName(), Version: wire.GetVersion(), State: state, Reason: wire.GetReason()}
}

// DecodeRepositoryParameters gives bytes in base64, as they come over REST.
func DecodeRepositoryParameters(wire map[string]*pb.ModelRepositoryParameter) v2.Parameters {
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

// EncodeRepositoryParameters sends Triton's "file:" parameters as bytes.
func EncodeRepositoryParameters(params v2.Parameters) (map[string]*pb.ModelRepositoryParameter, error) {
	wire := make(map[string]*pb.ModelRepositoryParameter, len(params))
	for name, value := range params {
		param := new(pb.ModelRepositoryParameter)
		switch choice := EncodeParameter(value).GetParameterChoice().(type) {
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
