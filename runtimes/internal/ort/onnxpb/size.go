package onnxpb

// Size is the width in bytes of a fixed-width type, or else 0.
func (x DataType) Size() int {
	switch x {
	case DataType_BOOL, DataType_UINT8, DataType_INT8:
		return 1
	case DataType_FLOAT16, DataType_BFLOAT16, DataType_UINT16, DataType_INT16:
		return 2
	case DataType_FLOAT, DataType_INT32, DataType_UINT32:
		return 4
	case DataType_DOUBLE, DataType_INT64, DataType_UINT64:
		return 8
	default:
		return 0
	}
}
