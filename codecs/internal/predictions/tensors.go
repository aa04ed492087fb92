package predictions

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// The names of KServe's V2 outputs.
const (
	Output        = "output-0"
	OffsetsOutput = "offset_mapping"
)

// Metadata describes the outputs of a request that names none. width is that of an embedding.
func Metadata(info codecs.TextInfo, width int) []v2.TensorMetadata {
	output := v2.TensorMetadata{Name: Output, Datatype: v2.Bytes, Shape: []int64{-1}}
	switch scored := hasScores(info.Predictions); {
	case info.Task == codecs.TaskSentenceEmbeddings:
		output.Datatype, output.Shape = v2.FP64, []int64{-1, int64(width)}
	case info.Task == codecs.TaskTextClassification && !scored:
		output.Datatype = v2.Int64
	case info.Task == codecs.TaskTokenClassification && !scored:
		output.Datatype, output.Shape = v2.Int64, []int64{-1, 1, -1}
	case info.Task == codecs.TaskTokenClassification:
		output.Shape = []int64{-1, -1}
	case info.Task == codecs.TaskFillMask && scored:
		output.Shape = []int64{-1, -1, -1}
	}
	if HasOffsets(info) {
		return []v2.TensorMetadata{output, {Name: OffsetsOutput, Datatype: v2.Int64, Shape: []int64{-1, -1, 2}}}
	}
	return []v2.TensorMetadata{output}
}

// Tensor is [Output], given what [Of] returned.
func Tensor(predictions []any) (v2.Tensor, error) {
	shape, elements := []int64{int64(len(predictions))}, predictions
	for first, isList := elements[0].([]any); isList; first, isList = elements[0].([]any) {
		var flat []any
		for _, list := range elements {
			if len(list.([]any)) != len(first) {
				return v2.Tensor{}, codecs.Invalid("the texts have different numbers of masks, whose scores fit no one tensor; send them apart")
			}
			flat = append(flat, list.([]any)...)
		}
		shape, elements = append(shape, int64(len(first))), flat
	}
	switch first := elements[0].(type) {
	case int64:
		return v2.NewTensor(Output, shape, unboxed(elements, func(index int64) int64 { return index })), nil
	case string:
		return v2.NewBytesTensor(Output, shape, unboxed(elements, func(text string) string { return text })), nil
	case []float32:
		return v2.NewTensor(Output, append(shape, int64(len(first))), slices.Concat(unboxed(elements, widened)...)), nil
	default:
		return v2.NewBytesTensor(Output, shape, unboxed(elements, scores.python)), nil
	}
}

func unboxed[From, To any](elements []any, convert func(From) To) []To {
	converted := make([]To, len(elements))
	for i, element := range elements {
		converted[i] = convert(element.(From))
	}
	return converted
}

func widened(vector []float32) []float64 {
	wide := make([]float64, len(vector))
	for i, value := range vector {
		wide[i] = float64(value)
	}
	return wide
}

// HasOffsets reports whether a model's predictions come with [Offsets].
func HasOffsets(info codecs.TextInfo) bool {
	return info.Predictions.Offsets && info.Task == codecs.TaskTokenClassification
}

// Offsets has the shape and the data of [OffsetsOutput], in which padding covers no characters.
func Offsets(heads []codecs.Head) (shape, data []int64) {
	length := longest(heads)
	for _, head := range heads {
		for _, span := range head.Offsets {
			data = append(data, int64(span[0]), int64(span[1]))
		}
		data = append(data, make([]int64, 2*(length-len(head.Offsets)))...)
	}
	return []int64{int64(len(heads)), int64(length), 2}, data
}
