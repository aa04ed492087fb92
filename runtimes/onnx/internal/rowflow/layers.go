package rowflow

import (
	"slices"
	"strings"
)

// matrixProduct multiplies the first input by the one at right.
func matrixProduct(right int) rule {
	return func(s *step) []value {
		stopIf(s.integer("transBatchA", 0)+s.integer("transBatchB", 0) != 0, notKnown)
		return only(multiplied(s, s.shape(0), s.shape(right))...)
	}
}

func multiplied(s *step, a, b []size) []size {
	var rows, columns []size
	if len(a) > 1 {
		if s.integer("transA", 0) != 0 {
			slices.Reverse(a[len(a)-2:])
		}
		rows = a[len(a)-2:][:1]
	}
	if len(b) > 1 {
		if s.integer("transB", 0) != 0 {
			slices.Reverse(b[len(b)-2:])
		}
		columns = b[len(b)-1:]
	}
	across(a[len(a)-1], b[max(len(b)-2, 0)])
	return slices.Concat(broadcast(a[:max(len(a)-2, 0)], b[:max(len(b)-2, 0)]), rows, columns)
}

func gemm(right, bias int) rule {
	return func(s *step) []value {
		return only(broadcast(multiplied(s, s.shape(0), s.shape(right)), s.shape(bias))...)
	}
}

func packedProduct(s *step) []value {
	return only(withLast(s.shape(0), exactly(s.integer("N", 0)))...)
}

// withLast is the shape from an operator that works along the last axis.
func withLast(shape []size, length size) []size {
	across(shape[len(shape)-1])
	return append(slices.Clone(shape[:len(shape)-1]), length)
}

func einsum(s *step) []value {
	inputs, output, explicit := strings.Cut(strings.ReplaceAll(string(s.attribute("equation").GetS()), " ", ""), "->")
	stopIf(!explicit || strings.Contains(inputs, "."), notKnown)
	lengths := map[rune][]size{}
	for i, term := range strings.Split(inputs, ",") {
		shape := s.shape(i)
		for axis, letter := range term {
			lengths[letter] = broadcast(lengths[letter], shape[axis:][:1])
			if !strings.ContainsRune(output, letter) {
				across(shape[axis])
			}
		}
	}
	var shape []size
	for _, letter := range output {
		shape = append(shape, lengths[letter][0])
	}
	return only(shape...)
}

// images is the shape of a first input whose first axis alone may have rows.
func images(s *step) []size {
	shape := s.shape(0)
	across(shape[1:]...)
	return shape
}

func eachImage(s *step) []value {
	shape := images(s)
	clear(shape[1:])
	return only(shape...)
}

func channelNorm(s *step) []value {
	// In training, BatchNormalization takes its statistics from the batch.
	stopIf(s.integer("training_mode", 0) != 0 || len(s.node.Output) > 1, mixesRows)
	return only(images(s)...)
}

func convolution(weights int) rule {
	return func(s *step) []value {
		shape, filters := images(s), s.peek(weights).shape
		shape[1] = filters[0]
		return slide(s, shape, filters[2:])
	}
}

// pool leaves out MaxPool's indices, which count from the start of the batch.
func pool(s *step) []value {
	stopIf(s.integer("channels_last", 0) != 0, notKnown)
	return slide(s, images(s), integers(s.attribute("kernel_shape").GetInts()))
}

func slide(s *step, shape, window []size) []value {
	for i, width := range window {
		shape[2+i] = shape[2+i].mapped(func(n int64) int64 {
			stride := s.integerAt("strides", i, 1)
			if strings.HasPrefix(string(s.attribute("auto_pad").GetS()), "SAME") {
				return (n + stride - 1) / stride
			}
			room := n + s.integerAt("pads", i, 0) + s.integerAt("pads", len(window)+i, 0) - (required(width)-1)*s.integerAt("dilations", i, 1) - 1
			return (room+s.integer("ceil_mode", 0)*(stride-1))/stride + 1
		})
	}
	return only(shape...)
}

func transposedConvolution(s *step) []value {
	result := eachImage(s)
	result[0].shape[1] = product(s.peek(1).shape[1], exactly(s.integer("group", 1)))
	return result
}

func globalPool(s *step) []value {
	stopIf(s.integer("channels_last", 0) != 0, notKnown)
	shape := images(s)
	return only(slices.Concat(shape[:2], slices.Repeat([]size{one}, len(shape)-2))...)
}

// beside are inputs that have rows, if at all, on the same first axis as lead.
func beside(s *step, lead size, inputs ...int) {
	for _, i := range inputs {
		if s.peek(i).hasRows() {
			matched(lead, s.shape(i)[0])
			stopIf(s.peek(i).rowAxis() != 0, mixesRows)
		}
	}
}

func skipNorm(s *step) []value {
	shape := broadcast(s.shape(0), s.shape(1))
	statistics := shaped(withLast(shape, one)...)
	return []value{shaped(shape...), statistics, statistics, shaped(shape...)}
}

func embedNorm(s *step) []value {
	shape := append(images(s), s.peek(2).shape[1])
	beside(s, shape[0], 1, 7, 8)
	return []value{shaped(shape...), shaped(shape[0]), shaped(shape...)}
}

// fusedAttention follows the attention that ONNX Runtime's optimizer writes, without a past.
func fusedAttention(s *step) []value {
	shape := images(s)[:3]
	switch s.node.GetOpType() {
	case "Attention":
		beside(s, shape[0], 3, 5)
	case "QAttention":
		beside(s, shape[0], 5)
	default:
		beside(s, shape[0], 1, 2, 4, 5)
	}
	return only(withLast(shape, size{})...)
}

func attention(s *step) []value {
	shape := images(s)
	beside(s, shape[0], 1, 2)
	if len(s.peek(3).shape) == 4 {
		beside(s, shape[0], 3)
	}
	if values := s.peek(2).shape; len(shape) == 4 {
		return only(withLast(shape, values[3])...)
	}
	return only(withLast(shape, size{})...)
}

func recurrent(s *step) []value {
	stopIf(s.integer("layout", 0) != 0, notKnown)
	shape := s.shape(0)
	steps, rows, directions, hidden := shape[0], shape[1], s.peek(1).shape[0], exactly(s.integer("hidden_size", 0))
	across(steps, shape[2])
	// The lengths and the first states have one entry for each sequence.
	for i, axis := range map[int]int{4: 0, 5: 1, 6: 1} {
		if s.has(i) {
			matched(rows, s.shape(i)[axis])
		}
	}
	state := shaped(directions, rows, hidden)
	return []value{shaped(steps, directions, rows, hidden), state, state}
}
