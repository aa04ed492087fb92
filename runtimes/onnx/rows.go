package onnx

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// hasWholeRows reports whether every input has the job's rows, and data in them.
func (j *job) hasWholeRows() bool {
	return !slices.ContainsFunc(j.inputs, func(t v2.Tensor) bool { return len(t.Data) == 0 || t.Shape[0] != j.rows })
}

// shapeKey is equal for jobs whose inputs differ only in their number of rows.
func (j *job) shapeKey() string {
	key := make([]byte, 0, 32)
	for _, input := range j.inputs {
		for _, dim := range input.Shape[1:] {
			key = binary.AppendVarint(key, dim)
		}
	}
	return string(key)
}

// mergeJobs copies the members' rows into one set of inputs, and lists every
// output that any of them wants.
func mergeJobs(members []*member) (inputs []v2.Tensor, outputs []string) {
	var rows int64
	for _, m := range members {
		rows += m.rows
		for _, name := range m.outputs {
			if !slices.Contains(outputs, name) {
				outputs = append(outputs, name)
			}
		}
	}
	inputs = slices.Clone(members[0].inputs)
	pieces := make([][]byte, len(members))
	for i := range inputs {
		for at, m := range members {
			pieces[at] = m.inputs[i].Data
		}
		inputs[i].Shape, inputs[i].Data = withRows(inputs[i].Shape, rows), bytes.Join(pieces, nil)
	}
	return inputs, outputs
}

// splitResults gives each member its rows of the outputs that it asked for.
func splitResults(results []v2.Tensor, members []*member) error {
	var rows int64
	for _, m := range members {
		rows += m.rows
		m.results = make([]v2.Tensor, len(m.outputs))
	}
	for _, result := range results {
		if len(result.Shape) == 0 || result.Shape[0] != rows {
			return fmt.Errorf("output %q had shape %v for %d input rows", result.Name, result.Shape, rows)
		}
		perRow := int64(1)
		for _, dim := range result.Shape[1:] {
			perRow *= dim
		}
		rest := result.Data
		for _, m := range members {
			end := prefixSize(result.Datatype, rest, int(m.rows*perRow))
			if at := slices.Index(m.outputs, result.Name); at >= 0 {
				m.results[at] = v2.Tensor{Name: result.Name, Datatype: result.Datatype, Shape: withRows(result.Shape, m.rows), Data: rest[:end:end]}
			}
			rest = rest[end:]
		}
	}
	return nil
}

// prefixSize is how many bytes the first count elements of data take.
func prefixSize(datatype v2.Datatype, data []byte, count int) (size int) {
	if datatype != v2.Bytes {
		return count * datatype.Size()
	}
	for range count {
		size += 4 + int(binary.LittleEndian.Uint32(data[size:]))
	}
	return size
}

func withRows(shape []int64, rows int64) []int64 {
	shape = slices.Clone(shape)
	shape[0] = rows
	return shape
}
