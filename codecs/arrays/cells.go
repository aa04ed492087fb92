package arrays

import (
	"fmt"
	"math"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// maxCellBytes bounds a column whose values take many times their text while they are read.
const maxCellBytes = 4 << 20

// decodeCells reads a pd_json column, as MLServer sends one of Python objects:
// a JSON value for each row. Those may be texts, numbers, or lists of one length.
func decodeCells(name string, cells []string) (v2.Tensor, error) {
	var values []any
	width, size := 1, 0
	for row, cell := range cells {
		if size += len(cell); size > maxCellBytes {
			return v2.Tensor{}, fmt.Errorf("input %.80q has over %d MiB of pd_json; send it as a tensor of numbers or text", name, maxCellBytes>>20)
		}
		value, err := v2.ParseJSON([]byte(cell))
		if err != nil {
			return v2.Tensor{}, fmt.Errorf("input %.80q: row %d is not JSON, as content_type pd_json needs: %w", name, row, err)
		}
		list, isList := value.([]any)
		if !isList {
			list = []any{value}
		}
		if row > 0 && len(list) != width {
			return v2.Tensor{}, fmt.Errorf("input %.80q: row %d has %d values, but the first has %d", name, row, len(list), width)
		}
		values, width = append(values, list...), len(list)
	}
	datatype := v2.Int64
	for i, value := range values {
		switch value.(type) {
		case nil:
			values[i], datatype = math.NaN(), v2.FP64
		case float64:
			datatype = v2.FP64
		}
	}
	switch {
	case slices.ContainsFunc(values, holds[string]):
		datatype = v2.Bytes
	case slices.ContainsFunc(values, holds[bool]) && datatype == v2.Int64:
		datatype = v2.Bool
	}
	data, err := Data(datatype, values)
	if err != nil {
		return v2.Tensor{}, fmt.Errorf("input %.80q: %w", name, err)
	}
	return v2.Tensor{Name: name, Datatype: datatype, Shape: []int64{int64(len(cells)), int64(width)}, Data: data}, nil
}

func holds[T any](value any) bool {
	_, is := value.(T)
	return is
}
