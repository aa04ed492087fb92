package wire

import (
	"encoding/json"

	v2 "github.com/ortserve/ortserve/v2"
)

// ModelMetadata reads its tensors' parameters without making floats of integers.
type ModelMetadata v2.ModelMetadata

// UnmarshalJSON implements [json.Unmarshaler].
func (m *ModelMetadata) UnmarshalJSON(data []byte) error {
	type tensor struct{ Parameters exactParameters }
	var exact struct{ Inputs, Outputs []tensor }
	if err := json.Unmarshal(data, (*v2.ModelMetadata)(m)); err != nil {
		return err
	}
	if err := json.Unmarshal(data, &exact); err != nil {
		return err
	}
	for i, input := range exact.Inputs {
		m.Inputs[i].Parameters = v2.Parameters(input.Parameters)
	}
	for i, output := range exact.Outputs {
		m.Outputs[i].Parameters = v2.Parameters(output.Parameters)
	}
	return nil
}

type exactParameters map[string]any

func (p *exactParameters) UnmarshalJSON(data []byte) error {
	value, err := v2.ParseJSON(data)
	*p, _ = value.(map[string]any)
	return err
}
