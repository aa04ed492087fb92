package weights

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/x448/float16"
)

// elementBytes lists the types that can be read.
var elementBytes = map[string]int{"F32": 4, "F16": 2, "BF16": 2}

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
	width, readable := elementBytes[s.dtype]
	if !readable {
		return fmt.Errorf("%s: weight %q has type %s; use a checkpoint in F32, F16 or BF16", s.fileName, s.name, s.dtype)
	}
	raw := make([]byte, width*len(values))
	if _, err := s.file.ReadAt(raw, s.start+int64(width*offset)); err != nil {
		return fmt.Errorf("%s: read weight %q: %w", s.fileName, s.name, err)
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
