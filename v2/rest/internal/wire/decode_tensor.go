package wire

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/jsonscan"
)

const tensorExample = `{"name": "text", "shape": [1], "datatype": "BYTES", "data": ["Hello"]}`

func (d *decoder) tensors(field string) (tensors []v2.Tensor, err error) {
	err = d.list(field, "an array of tensors like ["+tensorExample+"]", func(field string) error {
		tensor, err := d.tensor(field)
		tensors = append(tensors, tensor)
		return err
	})
	return tensors, err
}

func (d *decoder) tensor(field string) (t v2.Tensor, err error) {
	if d.Peek() != '{' {
		return t, d.Mismatch(field, "a tensor like "+tensorExample)
	}
	var hasName, hasData bool
	var nesting []int64
	// earlyData marks data that came before the datatype, or the parameters, needed to read it.
	var earlyData *jsonscan.Scanner
	err = d.Object(func(key string) (err error) {
		switch key {
		case "name":
			t.Name, err = d.requiredString(field + ".name")
			hasName = true
		case "datatype":
			t.Datatype, err = d.datatype(field + ".datatype")
		case "shape":
			t.Shape, err = d.shape(field + ".shape")
		case "parameters":
			t.Parameters, err = d.parameters(field + ".parameters")
		case "data":
			switch hasData = !d.Accept("null"); {
			case !hasData:
			case t.Datatype == "", t.Datatype == v2.Bytes && typeOfFirst(d.Scanner) != v2.Bytes:
				earlyData = new(d.Scanner)
				_, err = d.Raw()
			default:
				t.Data, nesting, err = readData(&d.Scanner, field, t.Datatype, d.maxRank)
			}
		default:
			_, err = d.Raw()
		}
		return err
	})
	if err == nil {
		err = refuseSharedMemory(field, t.Parameters)
	}
	switch binarySize := take(&t.Parameters, binarySizeKey); {
	case err != nil:
	case !hasName:
		err = missingMember(field, "name")
	case t.Datatype == "":
		err = missingMember(field, "datatype")
	case t.Shape == nil:
		err = missingMember(field, "shape")
	case binarySize != nil && hasData:
		err = fmt.Errorf(`%s has both "data" and %s; send one of them`, field, binarySizeKey)
	case binarySize != nil:
		if t.Data, err = d.binaryData(field, binarySize); err == nil {
			_, err = t.Len()
		}
	case !hasData:
		err = missingMember(field, "data")
	case earlyData != nil:
		// MLServer's codec of raw values calls every one BYTES, numbers too.
		if t.Datatype == v2.Bytes && t.Parameters["content_type"] == "raw" {
			t.Datatype = typeOfFirst(*earlyData)
		}
		t.Data, nesting, err = readData(earlyData, field, t.Datatype, d.maxRank)
	}
	if err == nil && isTransposed(nesting, t.Shape) {
		err = fmt.Errorf("%s.data is nested as %v, but its shape is %v; transpose the data or correct the shape", field, nesting, t.Shape)
	}
	return t, err
}

// typeOfFirst is BYTES unless the list ahead starts with a number or a boolean.
func typeOfFirst(ahead jsonscan.Scanner) v2.Datatype {
	if !ahead.Accept("[") {
		return v2.Bytes
	}
	switch first := ahead.Peek(); {
	case first == 't' || first == 'f':
		return v2.Bool
	case first != '-' && (first < '0' || first > '9'):
		return v2.Bytes
	}
	if number, _ := ahead.Raw(); bytes.ContainsAny(number, ".eE") {
		return v2.FP64
	}
	return v2.Int64
}

// isTransposed reports whether nesting has shape's dimensions in another order,
// as an image with its channels last has. Reading it as flat would scramble it.
func isTransposed(nesting, shape []int64) bool {
	isOne := func(dim int64) bool { return dim == 1 }
	if len(nesting) < 2 {
		return false
	}
	nesting, shape = slices.DeleteFunc(slices.Clone(nesting), isOne), slices.DeleteFunc(slices.Clone(shape), isOne)
	return !slices.Equal(nesting, shape) && slices.Equal(slices.Sorted(slices.Values(nesting)), slices.Sorted(slices.Values(shape)))
}

func missingMember(field, member string) error {
	return fmt.Errorf("%s has no %q; a tensor looks like %s", field, member, tensorExample)
}

func (d *decoder) datatype(field string) (v2.Datatype, error) {
	name, err := d.requiredString(field)
	if err != nil {
		return "", err
	}
	datatype, err := v2.ParseDatatype(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", field, err)
	}
	return datatype, nil
}

func (d *decoder) shape(field string) ([]int64, error) {
	if d.Peek() != '[' {
		return nil, d.Mismatch(field, "an array of integers")
	}
	shape := make([]int64, 0, 4)
	err := d.Array(func() error {
		if len(shape) == d.maxRank {
			return rankError(field, d.maxRank)
		}
		d.Peek()
		dim, ok := d.Integer(-math.MinInt64, math.MaxInt64)
		if !ok {
			return d.Mismatch(fmt.Sprintf("%s[%d]", field, len(shape)), "a 64-bit integer")
		}
		shape = append(shape, int64(dim))
		return nil
	})
	return shape, err
}

func rankError(field string, maxRank int) error {
	return fmt.Errorf("%s has more than %d dimensions (--max-tensor-rank)", field, maxRank)
}

// binaryData copies the next tensor out of the body, which also aligns it.
func (d *decoder) binaryData(field string, claimed any) ([]byte, error) {
	size, ok := claimed.(int64)
	switch {
	case !ok || size < 0:
		return nil, fmt.Errorf("%s: %s must be a number of bytes", field, binarySizeKey)
	case d.binary == nil && size > 0:
		return nil, fmt.Errorf("%s has %s, which needs the header %s", field, binarySizeKey, JSONLengthHeader)
	case size > int64(len(d.binary)):
		return nil, fmt.Errorf("%s has %s %d, but the body has only %d bytes left", field, binarySizeKey, size, len(d.binary))
	}
	data := bytes.Clone(d.binary[:size])
	d.binary = d.binary[size:]
	return data, nil
}
