package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/jsonscan"
)

// dataReader turns a tensor's JSON data into its binary layout.
type dataReader struct {
	*jsonscan.Scanner
	field    string
	datatype v2.Datatype
	size     int
	maxRank  int
	// element reads the next element, or else nothing and returns false.
	element func(*dataReader) bool
	// below and above are how far an integer datatype reaches from zero.
	below, above uint64

	data  []byte
	count int
	// lengths holds, for each depth, the length of the first array found there.
	lengths []int64
	// rank is the depth of the first element, or 0 until there is one.
	rank int
}

// readData also returns the lengths of the nested arrays, outermost first.
func readData(s *jsonscan.Scanner, field string, datatype v2.Datatype, maxRank int) (data []byte, nesting []int64, err error) {
	r := &dataReader{Scanner: s, field: field, datatype: datatype, size: datatype.Size(), maxRank: maxRank}
	switch datatype {
	case v2.Bytes:
		r.element = (*dataReader).text
	case v2.Bool:
		r.element, r.above = (*dataReader).boolean, 1
	case v2.FP32:
		r.element = (*dataReader).float32
	case v2.FP64:
		r.element = (*dataReader).float64
	case v2.FP16, v2.BF16:
		r.element = (*dataReader).half
	case v2.Int8, v2.Int16, v2.Int32, v2.Int64:
		r.below = 1 << (8*r.size - 1)
		r.element, r.above = (*dataReader).integer, r.below-1
	default:
		r.element, r.above = (*dataReader).integer, math.MaxUint64>>(64-8*r.size)
	}
	if s.Peek() == '[' {
		r.reserve()
		err = r.array(1)
	} else {
		err = r.read()
	}
	return r.data, r.lengths, err
}

// reserve sizes the buffer by the text that is really there. Numbers hold no
// brace, so the next one lies past them, and no later than the tensor's end.
func (r *dataReader) reserve() {
	if r.size > 0 {
		text, _, _ := bytes.Cut(r.Rest(), []byte("}"))
		elements := min(bytes.Count(text, []byte(",")), len(text)/2) + 1
		r.data = make([]byte, 0, elements*r.size)
	}
}

func (r *dataReader) array(depth int) error {
	if depth > r.maxRank {
		return rankError(r.field+".data", r.maxRank)
	}
	if depth > len(r.lengths) {
		r.lengths = append(r.lengths, -1)
	}
	length := int64(0)
	err := r.Array(func() error {
		length++
		if r.Peek() == '[' && !r.atObjectList() {
			if r.rank == depth {
				return r.ragged("it mixes arrays and elements at one depth")
			}
			return r.array(depth + 1)
		}
		if r.rank != depth {
			if r.rank != 0 || len(r.lengths) > depth {
				return r.ragged("it mixes arrays and elements at one depth")
			}
			r.rank = depth
		}
		return r.read()
	})
	if err != nil {
		return err
	}
	if first := r.lengths[depth-1]; first >= 0 && first != length {
		return r.ragged(fmt.Sprintf("an array of %d follows one of %d", length, first))
	}
	r.lengths[depth-1] = length
	return nil
}

// atObjectList reports whether the next array is a single BYTES element, such
// as a list of chat messages.
func (r *dataReader) atObjectList() bool {
	if r.datatype != v2.Bytes {
		return false
	}
	ahead := *r.Scanner
	return ahead.Accept("[") && ahead.Peek() == '{'
}

func (r *dataReader) ragged(how string) error {
	return fmt.Errorf("%s.data is ragged: %s; pad the rows to one length", r.field, how)
}

func (r *dataReader) read() error {
	if !r.element(r) {
		return r.Mismatch(fmt.Sprintf("element %d of %s.data", r.count, r.field), r.wanted())
	}
	r.count++
	return nil
}

func (r *dataReader) wanted() string {
	switch r.datatype {
	case v2.Bytes:
		return "a string (BYTES)"
	case v2.Bool:
		return "true or false (BOOL)"
	case v2.FP16, v2.BF16, v2.FP32, v2.FP64:
		return fmt.Sprintf("a number within ±%.5g (%s)", floatFormats[r.datatype].largest, r.datatype)
	}
	return fmt.Sprintf("an integer from %d to %d (%s)", int64(-r.below), r.above, r.datatype)
}

func (r *dataReader) appendBits(bits uint64) {
	switch r.size {
	case 1:
		r.data = append(r.data, byte(bits))
	case 2:
		r.data = binary.LittleEndian.AppendUint16(r.data, uint16(bits))
	case 4:
		r.data = binary.LittleEndian.AppendUint32(r.data, uint32(bits))
	default:
		r.data = binary.LittleEndian.AppendUint64(r.data, bits)
	}
}

func (r *dataReader) text() bool {
	start := *r.Scanner
	var text []byte
	var err error
	switch r.Peek() {
	case '"':
		text, err = r.Text()
	case '{', '[':
		text, err = r.Raw()
	default:
		return false
	}
	if err != nil {
		*r.Scanner = start
		return false
	}
	r.data = append(binary.LittleEndian.AppendUint32(r.data, uint32(len(text))), text...)
	return true
}

func (r *dataReader) boolean() bool {
	switch {
	case r.Accept("true"):
		r.data = append(r.data, 1)
	case r.Accept("false"):
		r.data = append(r.data, 0)
	default:
		return r.integer()
	}
	return true
}

func (r *dataReader) integer() bool {
	bits, ok := r.Integer(r.below, r.above)
	r.appendBits(bits)
	return ok
}

func (r *dataReader) float32() bool {
	f, ok := r.Float32()
	if !ok {
		return r.nonFinite()
	}
	r.data = binary.LittleEndian.AppendUint32(r.data, math.Float32bits(f))
	return true
}

func (r *dataReader) float64() bool {
	f, ok := r.Float64()
	if !ok {
		return r.nonFinite()
	}
	r.appendBits(math.Float64bits(f))
	return true
}

func (r *dataReader) half() bool {
	start := *r.Scanner
	f, ok := r.Float64()
	if !ok {
		return r.nonFinite()
	}
	if f, ok = floatFormats[r.datatype].round(f); !ok {
		*r.Scanner = start
	}
	r.appendBits(floatBits(r.datatype, f))
	return ok
}

func (r *dataReader) nonFinite() bool {
	var f float64
	switch {
	case r.Accept("null"), r.Accept("NaN"), r.Accept(`"NaN"`), r.Accept(`"null"`):
		f = quietNaN
	case r.Accept("Infinity"), r.Accept(`"Infinity"`):
		f = math.Inf(1)
	case r.Accept("-Infinity"), r.Accept(`"-Infinity"`):
		f = math.Inf(-1)
	default:
		return false
	}
	r.appendBits(floatBits(r.datatype, f))
	return true
}
