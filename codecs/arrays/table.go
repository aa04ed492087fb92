package arrays

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	v2 "github.com/ortserve/ortserve/v2"
)

// isTable reports whether the inputs are columns of the model's one matrix.
func (c *Call) isTable(inputs []v2.Tensor, matrix *Port) bool {
	isPort := func(t v2.Tensor) bool { return findPort(c.signature.Inputs, t.Name, 0) >= 0 }
	// A column may have the matrix's name.
	isOnlyColumn := func(t v2.Tensor) bool { return !isPort(t) && findPort(c.signature.Columns, t.Name, 0) >= 0 }
	if len(inputs) == 0 || slices.ContainsFunc(inputs, isPort) && !slices.ContainsFunc(inputs, isOnlyColumn) {
		return false
	}
	if len(inputs) == 1 {
		return len(c.signature.Columns) > 0 && isColumn(inputs[0].Shape)
	}
	return c.contentType == convention.Pandas || len(c.signature.Columns) > 0 ||
		len(matrix.Shape) == 2 && matrix.Shape[1] == int64(len(inputs))
}

func isColumn(shape []int64) bool { return len(shape) == 1 || len(shape) == 2 && shape[1] == 1 }

func (c *Call) decodeTable(inputs []v2.Tensor, matrix *Port) error {
	declared := c.signature.Columns
	columns, err := c.orderColumns(inputs)
	if err != nil {
		return err
	}
	if !matrix.AnyRank && (len(matrix.Shape) != 2 || matrix.Shape[1] != -1 && matrix.Shape[1] != int64(len(columns))) {
		return fmt.Errorf("a table of %d columns does not fit %v", len(columns), matrix.Shape)
	}
	for i, column := range columns {
		contentType := c.readParameters(column.Name, column.Parameters)
		if len(declared) > 0 {
			contentType = cmp.Or(contentType, declared[i].ContentType)
		}
		if column, err = c.readTensor(column, contentType); err != nil {
			return err
		}
		if !isColumn(column.Shape) {
			return fmt.Errorf("column %.80q has shape %v, not [N] or [N 1]", column.Name, column.Shape)
		}
		if columns[i], err = Convert(column, matrix.Datatype); err != nil {
			return err
		}
	}
	if err := checkRows(columns); err != nil {
		return err
	}
	table, err := matrix.fit(joinColumns(matrix.Name, columns), true)
	c.Inputs = []v2.Tensor{table}
	return err
}

// orderColumns returns a copy of inputs in the declared order, if there is one.
func (c *Call) orderColumns(inputs []v2.Tensor) ([]v2.Tensor, error) {
	declared, byName := c.signature.Columns, make(map[string]int, len(inputs))
	for i, input := range inputs {
		if _, twice := byName[input.Name]; twice {
			return nil, fmt.Errorf("column %.80q is given twice", input.Name)
		}
		if len(declared) > 0 && findPort(declared, input.Name, i) < 0 {
			if !c.signature.SkipsOtherColumns {
				return nil, fmt.Errorf("column %.80q is not among the settings' inputs, %s", input.Name, describePorts(declared))
			}
			c.ignore(input.Name)
		}
		byName[input.Name] = i
	}
	if len(declared) == 0 {
		return slices.Clone(inputs), checkNumbering(inputs)
	}
	columns := make([]v2.Tensor, len(declared))
	for i, port := range declared {
		at, given := byName[port.Name]
		if !given {
			return nil, fmt.Errorf("column %q is missing", port.Name)
		}
		columns[i] = inputs[at]
	}
	return columns, nil
}

// positionStems begin the names that tools give to columns by their places. Other
// numbers, as in lag_3, lag_2, lag_1, may run either way.
var positionStems = []string{"", "f", "x", "feature", "col", "column"}

// checkNumbering fails for columns such as f1, f0, f2, whose names say one order and whose places another.
func checkNumbering(columns []v2.Tensor) error {
	stem := strings.TrimRight(columns[0].Name, "0123456789")
	if !slices.Contains(positionStems, strings.ToLower(strings.TrimRight(stem, "_ "))) {
		return nil
	}
	numbers := make([]int, len(columns))
	for i, column := range columns {
		digits, hasStem := strings.CutPrefix(column.Name, stem)
		var err error
		if numbers[i], err = strconv.Atoi(digits); err != nil || !hasStem {
			return nil //nolint:nilerr // These names say nothing of an order.
		}
	}
	if slices.IsSorted(numbers) || slices.Max(numbers)-slices.Min(numbers) != len(numbers)-1 {
		return nil
	}
	return fmt.Errorf("the columns from %.80q on are not in the order of their numbers, and the graph does not name its own; "+
		"send them in that order, or list them under inputs in model-settings.json", columns[0].Name)
}

func checkRows(columns []v2.Tensor) error {
	var first *v2.Tensor
	for i, column := range columns {
		switch {
		case len(column.Shape) == 0:
		case first == nil:
			first = &columns[i]
		case column.Shape[0] != first.Shape[0]:
			return fmt.Errorf("column %.80q has %d rows, but %.80q has %d", column.Name, column.Shape[0], first.Name, first.Shape[0])
		}
	}
	return nil
}

// joinColumns interleaves checked columns of one datatype, and uses them up.
func joinColumns(name string, columns []v2.Tensor) v2.Tensor {
	datatype, rows, size := columns[0].Datatype, columns[0].Shape[0], 0
	for _, column := range columns {
		size += len(column.Data)
	}
	data, width := make([]byte, 0, size), datatype.Size()
	for range rows {
		for i := range columns {
			rest := columns[i].Data
			if datatype == v2.Bytes {
				width = firstElementSize(rest)
			}
			data, columns[i].Data = append(data, rest[:width]...), rest[width:]
		}
	}
	return v2.Tensor{Name: name, Datatype: datatype, Shape: []int64{rows, int64(len(columns))}, Data: data}
}
