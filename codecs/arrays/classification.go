package arrays

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	v2 "github.com/ortserve/ortserve/v2"
)

const classificationKey = "classification"

// readClassCount reads the classification parameter, for which 0 is off.
func readClassCount(value any, datatype v2.Datatype) (int, error) {
	if value == nil {
		return 0, nil
	}
	text := fmt.Sprint(value)
	count, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || count < 0 || count != math.Trunc(count):
		return 0, fmt.Errorf("classification is %.40q, not a number of classes such as 5", text)
	case count > 0 && (datatype == v2.Bytes || datatype == v2.Bool):
		return 0, errors.New("classification needs a numeric output")
	}
	return int(min(count, math.MaxInt32)), nil
}

// classifyOutput replaces scores by the top k as Triton writes them,
// "score:index" or "score:index:label": for each row, or else for the whole.
func classifyOutput(t v2.Tensor, k int, labels []string, byRow bool) (v2.Tensor, error) {
	count, err := t.Len()
	if err != nil {
		return t, err
	}
	width := count
	shape := []int64{int64(min(k, width))}
	if byRow && len(t.Shape) > 0 {
		width = 1
		for _, dim := range t.Shape[1:] {
			width *= int(dim)
		}
		shape = []int64{t.Shape[0], int64(min(k, width))}
	}
	if labels, err = labelsFor(width, labels); err != nil {
		return t, v2.Errorf(v2.Invalid, "output %q %w", t.Name, err)
	}
	var classes []string
	wide, err := widenArray(t)
	switch scores := wide.(type) {
	case []int64:
		classes = rankClasses(scores, width, k, labels, "%d:%d")
	case []uint64:
		classes = rankClasses(scores, width, k, labels, "%d:%d")
	case []float64:
		classes = rankClasses(scores, width, k, labels, "%f:%d")
	}
	return v2.NewBytesTensor(t.Name, shape, classes), err
}

// labelsFor matches labels to classes. A blank line is a class with no label,
// unless the labels fit only without such lines.
func labelsFor(classes int, lines []string) ([]string, error) {
	if lines == nil || classes == 0 || len(lines) == classes {
		return lines, nil
	}
	labels := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == "" })
	if len(labels) != classes {
		return nil, fmt.Errorf("has %d classes, but the file that label_filename names has %d labels; give it one line for each class", classes, len(labels))
	}
	return labels, nil
}

// rankClasses puts the lower index first among equal scores, and NaN last.
func rankClasses[T wideNumber](scores []T, width, k int, labels []string, format string) []string {
	if len(scores) == 0 {
		return nil
	}
	var classes []string
	order := make([]int, width)
	for row := range slices.Chunk(scores, width) {
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(row[b], row[a]), a-b) })
		for _, index := range order[:min(k, width)] {
			class := fmt.Sprintf(format, row[index], index)
			if index < len(labels) && labels[index] != "" {
				class += ":" + labels[index]
			}
			classes = append(classes, class)
		}
	}
	return classes
}
