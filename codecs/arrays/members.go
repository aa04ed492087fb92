package arrays

import (
	"maps"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// WithMembers reads a body as Triton's generate does: a member that is named as
// an input is that input, unless the request has it already. Inputs come flat
// there, so each becomes the only row. The other members stay among the Fields.
func (s *Signature) WithMembers(req v2.InferRequest) (v2.InferRequest, error) {
	req.Inputs, req.Fields = slices.Clone(req.Inputs), maps.Clone(req.Fields)
	for i := range s.Inputs {
		port := &s.Inputs[i]
		if at := slices.IndexFunc(req.Inputs, func(input v2.Tensor) bool { return input.Name == port.Name }); at >= 0 {
			if slices.Equal(req.Inputs[at].Shape, []int64{1}) {
				req.Inputs[at].Shape = s.rowShape(port, 1)
			}
		} else if value := req.Fields[port.Name]; value != nil {
			elements, isList := value.([]any)
			if !isList {
				elements = []any{value}
			}
			data, err := Data(port.Datatype, elements)
			if err != nil {
				return req, v2.Errorf(v2.Invalid, "input %q: %w", port.Name, err)
			}
			req.Inputs = append(req.Inputs, v2.Tensor{Name: port.Name, Datatype: port.Datatype, Shape: s.rowShape(port, int64(len(elements))), Data: data})
			delete(req.Fields, port.Name)
		}
	}
	return req, nil
}

// rowShape stays flat if no shape fits, for [Signature.Decode] to refuse.
func (s *Signature) rowShape(port *Port, count int64) []int64 {
	flat, row, column := []int64{count}, []int64{1, count}, []int64{count, 1}
	switch {
	case port.takes(flat):
	case s.Batched && port.takes(row):
		return row
	case port.takes(column) && port.Shape[1] == 1:
		return column
	case count == 1 && len(port.Shape) == 0:
		return []int64{}
	}
	return flat
}
