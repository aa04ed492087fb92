package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// Tensor is an input or an output, or the description of one.
type Tensor struct {
	Name       string         `json:"name"`
	Shape      []int64        `json:"shape"`
	Datatype   string         `json:"datatype"`
	Parameters map[string]any `json:"parameters,omitempty"`
	// Values are bool, int64, uint64, float64 or string, as Datatype says.
	// An element of a reply that does not suit Datatype stays as it came.
	Values []any `json:"data,omitzero"`
	// Raw says that an output came in the binary layout.
	Raw bool `json:"-"`
}

var widths = map[string]int{
	"BOOL": 1, "BYTES": 0,
	"UINT8": 1, "UINT16": 2, "UINT32": 4, "UINT64": 8,
	"INT8": 1, "INT16": 2, "INT32": 4, "INT64": 8,
	"FP16": 2, "BF16": 2, "FP32": 4, "FP64": 8,
}

// IsDatatype knows the specification's datatypes and Triton's BF16.
func IsDatatype(name string) bool {
	_, ok := widths[name]
	return ok
}

// IsHalf is true of the datatypes that only the binary layout must carry.
func IsHalf(datatype string) bool { return datatype == "FP16" || datatype == "BF16" }

// Bits is the width of one element, or 0 for BYTES.
func Bits(datatype string) int { return 8 * widths[datatype] }

// Zero is the zero element of a datatype, and so tells its Go type.
func Zero(datatype string) any {
	switch {
	case datatype == "BOOL":
		return false
	case datatype == "BYTES":
		return ""
	case strings.HasPrefix(datatype, "INT"):
		return int64(0)
	case strings.HasPrefix(datatype, "UINT"):
		return uint64(0)
	default:
		return float64(0)
	}
}

// Fits says whether value is an element of the datatype.
func Fits(datatype string, value any) bool {
	spare := 64 - Bits(datatype)
	switch v := value.(type) {
	case bool:
		return datatype == "BOOL"
	case string:
		return datatype == "BYTES"
	case int64:
		return Zero(datatype) == int64(0) && v<<spare>>spare == v
	case uint64:
		return Zero(datatype) == uint64(0) && v<<spare>>spare == v
	case float64:
		return Zero(datatype) == float64(0)
	default:
		return false
	}
}

// Count is the number of elements that a shape holds. It is false when a
// dimension is negative or the product overflows.
func Count(shape []int64) (int64, bool) {
	count := int64(1)
	for _, dim := range shape {
		if dim < 0 || dim > 0 && count > math.MaxInt64/dim {
			return 0, false
		}
		count *= dim
	}
	return count, true
}

// Clone copies a request deeply enough for a rule to change any part of it.
func (r Request) Clone() Request {
	r.Parameters = cloneParameters(r.Parameters)
	r.Inputs, r.Outputs = slices.Clone(r.Inputs), slices.Clone(r.Outputs)
	for i := range r.Inputs {
		input := &r.Inputs[i]
		input.Shape, input.Values = slices.Clone(input.Shape), slices.Clone(input.Values)
		input.Parameters = cloneParameters(input.Parameters)
	}
	for i := range r.Outputs {
		r.Outputs[i].Parameters = cloneParameters(r.Outputs[i].Parameters)
	}
	return r
}

func cloneParameters(parameters map[string]any) map[string]any {
	clone := map[string]any{}
	maps.Copy(clone, parameters)
	return clone
}

// ParseTensor reads a tensor, or the metadata of one, with flat or nested data.
func ParseTensor(v Value) Tensor {
	t := Tensor{Name: v.Get("name").Text(), Datatype: v.Get("datatype").Text(), Parameters: v.Get("parameters").Object()}
	t.Shape, _ = v.Get("shape").Ints()
	if data := v.Get("data"); data.Any != nil {
		t.Values = appendElements([]any{}, t.Datatype, data.Any)
	}
	return t
}

func appendElements(values []any, datatype string, data any) []any {
	switch v := data.(type) {
	case []any:
		for _, item := range v {
			values = appendElements(values, datatype, item)
		}
		return values
	case json.Number:
		return append(values, parseNumber(datatype, v))
	case nil:
		if Zero(datatype) == float64(0) {
			return append(values, math.NaN())
		}
	}
	return append(values, data)
}

func parseNumber(datatype string, number json.Number) any {
	digits := strings.TrimSuffix(number.String(), ".0")
	var value any
	var err error
	switch Zero(datatype).(type) {
	case int64:
		value, err = strconv.ParseInt(digits, 10, 64)
	case uint64:
		value, err = strconv.ParseUint(digits, 10, 64)
	case float64:
		value, err = strconv.ParseFloat(digits, max(32, Bits(datatype)))
	}
	if value == nil || err != nil {
		return number
	}
	return value
}

// Pack lays values out row-major and little-endian, each BYTES element behind
// its length.
func Pack(datatype string, values []any) []byte {
	data := []byte{}
	for _, value := range values {
		var bits uint64
		switch v := value.(type) {
		case string:
			data = append(binary.LittleEndian.AppendUint32(data, uint32(len(v))), v...)
			continue
		case bool:
			if v {
				bits = 1
			}
		case int64:
			bits = uint64(v)
		case uint64:
			bits = v
		case float64:
			bits = floatBits(datatype, v)
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+widths[datatype]]
	}
	return data
}

func floatBits(datatype string, v float64) uint64 {
	switch datatype {
	case "FP16":
		return uint64(float16.Fromfloat32(float32(v)))
	case "BF16":
		return uint64(math.Float32bits(float32(v)) >> 16)
	case "FP32":
		return uint64(math.Float32bits(float32(v)))
	default:
		return math.Float64bits(v)
	}
}

// Unpack is the inverse of Pack.
func Unpack(datatype string, data []byte) ([]any, error) {
	if datatype == "BYTES" {
		return unpackStrings(data)
	}
	width := widths[datatype]
	if width == 0 {
		return nil, fmt.Errorf("unknown datatype %q", datatype)
	}
	if len(data)%width != 0 {
		return nil, fmt.Errorf("%d bytes are not a whole number of %s elements", len(data), datatype)
	}
	values := make([]any, 0, len(data)/width)
	for element := range slices.Chunk(data, width) {
		var word [8]byte
		copy(word[:], element)
		values = append(values, fromBits(datatype, binary.LittleEndian.Uint64(word[:])))
	}
	return values, nil
}

func fromBits(datatype string, bits uint64) any {
	switch datatype {
	case "BOOL":
		return bits != 0
	case "FP16":
		return float64(float16.Frombits(uint16(bits)).Float32())
	case "BF16":
		return float64(math.Float32frombits(uint32(bits) << 16))
	case "FP32":
		return float64(math.Float32frombits(uint32(bits)))
	case "FP64":
		return math.Float64frombits(bits)
	case "INT8", "INT16", "INT32", "INT64":
		spare := 64 - Bits(datatype)
		return int64(bits) << spare >> spare
	default:
		return bits
	}
}

func unpackStrings(data []byte) ([]any, error) {
	values := []any{}
	for len(data) > 0 {
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil, errors.New("a BYTES element runs past the end of the data")
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		values, data = append(values, string(data[4:end])), data[end:]
	}
	return values, nil
}
