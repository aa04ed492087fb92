package onnxpb

import (
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

var datatypes = [...]v2.Datatype{
	DataType_BOOL:     v2.Bool,
	DataType_UINT8:    v2.Uint8,
	DataType_UINT16:   v2.Uint16,
	DataType_UINT32:   v2.Uint32,
	DataType_UINT64:   v2.Uint64,
	DataType_INT8:     v2.Int8,
	DataType_INT16:    v2.Int16,
	DataType_INT32:    v2.Int32,
	DataType_INT64:    v2.Int64,
	DataType_FLOAT16:  v2.FP16,
	DataType_BFLOAT16: v2.BF16,
	DataType_FLOAT:    v2.FP32,
	DataType_DOUBLE:   v2.FP64,
	DataType_STRING:   v2.Bytes,
}

// Protocol is the protocol's name for an element type, or "" if it has none.
func (x DataType) Protocol() v2.Datatype {
	if x < 0 || int(x) >= len(datatypes) {
		return ""
	}
	return datatypes[x]
}

// ElementOf is the inverse of [DataType.Protocol].
func ElementOf(datatype v2.Datatype) DataType { return DataType(slices.Index(datatypes[:], datatype)) }

// Size is the width in bytes of a fixed-width type, or else 0.
func (x DataType) Size() int { return x.Protocol().Size() }

// IsStandard knows both names of the standard operators' domain.
func (x *OperatorSet) IsStandard() bool { return x.GetDomain() == "" || x.GetDomain() == "ai.onnx" }
