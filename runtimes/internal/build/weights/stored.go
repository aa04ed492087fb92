package weights

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/x448/float16"
)

// elementBytes lists the types that can be read.
var elementBytes = map[string]int{"F32": 4, "F16": 2, "BF16": 2, "I64": 8, "I32": 4, "I8": 1, "U8": 1, "F8_E4M3": 1, "F8_E8M0": 1}

func isFloat(dtype string) bool { return dtype == "F32" || dtype == "F16" || dtype == "BF16" }

// stored is a tensor in a file. It is read, never mapped, so a file that
// shrinks meanwhile is an error and not a crash.
type stored struct {
	name, fileName string
	file           io.ReaderAt
	start          int64
	dtype          string
	shape          []int
}

func (s *stored) Shape() []int { return s.shape }

func (s *stored) Read(offset int, values []float32) error {
	if !isFloat(s.dtype) {
		return fmt.Errorf("%s: weight %q has type %s, and no quantization_config gives it a scale; use a checkpoint in F32, F16 or BF16", s.fileName, s.name, s.dtype)
	}
	raw, err := s.bytes(offset, len(values))
	if err != nil {
		return err
	}
	switch s.dtype {
	case "F32":
		_, err := binary.Decode(raw, binary.LittleEndian, values)
		return err
	case "BF16":
		for i := range values {
			values[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(raw[2*i:])) << 16)
		}
	case "F16":
		for i := range values {
			values[i] = float16.Frombits(binary.LittleEndian.Uint16(raw[2*i:])).Float32()
		}
	}
	return nil
}

func (s *stored) bytes(offset, count int) ([]byte, error) {
	width := elementBytes[s.dtype]
	raw := make([]byte, width*count)
	if _, err := s.file.ReadAt(raw, s.start+int64(width*offset)); err != nil {
		return nil, fmt.Errorf("%s: read weight %q: %w", s.fileName, s.name, err)
	}
	return raw, nil
}

// TypeOf is safetensors' name for the type of a tensor in a file, and empty for any other.
func TypeOf(tensor Tensor) string {
	if s, isStored := tensor.(*stored); isStored {
		return s.dtype
	}
	return ""
}

// ReadStored reads all of a tensor whose [TypeOf] is as wide as T.
func ReadStored[T byte | int32 | uint32 | int64](tensor Tensor) ([]T, error) {
	raw, err := tensor.(*stored).bytes(0, Len(tensor))
	if same, isBytes := any(raw).([]T); isBytes || err != nil {
		return same, err
	}
	values := make([]T, Len(tensor))
	_, err = binary.Decode(raw, binary.LittleEndian, values)
	return values, err
}

// BFloat16 rounds to the nearest value of that type, and to the even one of two.
func BFloat16(v float32) uint16 {
	bits := math.Float32bits(v)
	if math.IsNaN(float64(v)) {
		bits = math.Float32bits(float32(math.NaN())) // Others could carry into the sign.
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
