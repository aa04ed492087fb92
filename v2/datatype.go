package v2

import "strings"

// Datatype is the type of a tensor's elements.
type Datatype string

// The protocol's datatypes, and Triton's BF16.
const (
	Bool   Datatype = "BOOL"
	Uint8  Datatype = "UINT8"
	Uint16 Datatype = "UINT16"
	Uint32 Datatype = "UINT32"
	Uint64 Datatype = "UINT64"
	Int8   Datatype = "INT8"
	Int16  Datatype = "INT16"
	Int32  Datatype = "INT32"
	Int64  Datatype = "INT64"
	FP16   Datatype = "FP16"
	BF16   Datatype = "BF16"
	FP32   Datatype = "FP32"
	FP64   Datatype = "FP64"
	Bytes  Datatype = "BYTES"
)

// ParseDatatype reads a datatype's name, in either case.
func ParseDatatype(name string) (Datatype, error) {
	if d := Datatype(strings.ToUpper(name)); d == Bytes || d.Size() > 0 {
		return d, nil
	}
	return "", Errorf(Invalid, "unknown datatype %.40q: use BYTES (for text), BOOL, "+
		"INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FP16, BF16, FP32 or FP64", name)
}

// Size is the width of one element in bytes, or 0 for BYTES.
func (d Datatype) Size() int {
	switch d {
	case Bool, Uint8, Int8:
		return 1
	case Uint16, Int16, FP16, BF16:
		return 2
	case Uint32, Int32, FP32:
		return 4
	case Uint64, Int64, FP64:
		return 8
	default:
		return 0
	}
}
