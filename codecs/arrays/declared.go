package arrays

import (
	"fmt"

	v2 "github.com/ortserve/ortserve/v2"
)

// NewSignature describes a model that only its config.pbtxt declares. Unless maxRows
// is zero, every tensor leads with the batch dimension.
func NewSignature(inputs, outputs []v2.TensorMetadata, labels map[string][]string, maxRows int) *Signature {
	s := &Signature{Batched: maxRows > 0, maxRows: int64(maxRows)}
	for _, input := range inputs {
		s.Inputs = append(s.Inputs, Port{TensorMetadata: input})
	}
	for _, output := range outputs {
		s.Outputs = append(s.Outputs, Port{TensorMetadata: output, Labels: labels[output.Name]})
	}
	return s
}

func (s *Signature) checkBatch(inputs []v2.Tensor) error {
	if s.maxRows == 0 {
		return nil
	}
	for _, input := range inputs {
		if rows, first := input.Shape[0], inputs[0]; rows != first.Shape[0] {
			return fmt.Errorf("input %q has %d rows, but input %q has %d", input.Name, rows, first.Name, first.Shape[0])
		} else if rows > s.maxRows {
			return fmt.Errorf("the request has %d rows, but the model's max_batch_size is %d", rows, s.maxRows)
		}
	}
	return nil
}
