package ensemble

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// fit fills in the ports of b's tensors and members, and fails where they disagree.
func (b *binding) fit() error {
	b.given = map[string]port{}
	for _, input := range b.info.Inputs {
		b.given[input.Name] = portOf(b.info, input)
	}
	for _, i := range b.order {
		if err := b.fitStep(i); err != nil {
			return fmt.Errorf("%s: %w", b.describe(i), err)
		}
	}
	for _, output := range b.info.Outputs {
		if declared, given := portOf(b.info, output), b.given[output.Name]; !declared.mayTake(given) {
			return fmt.Errorf("the ensemble's output %q is %s, but the tensor from %s is %s", output.Name, declared, b.describe(b.sources[output.Name]), given)
		}
	}
	return nil
}

func (b *binding) fitStep(i int) error {
	step, m := b.steps[i], &b.members[i]
	if rows := m.Settings.MaxBatchSize; m.Settings.BatchByRows && rows < b.info.MaxBatchSize {
		return fmt.Errorf("its max_batch_size is %d, below the ensemble's %d; raise the one or lower the other", rows, b.info.MaxBatchSize)
	}
	if err := b.fitInputs(step, m); err != nil {
		return err
	}
	outputs := m.Info.Outputs
	if m.Info.NamedOutputs != nil {
		outputs = m.Info.NamedOutputs
	}
	for _, name := range slices.Sorted(maps.Keys(step.Outputs)) {
		switch output, found := tensorNamed(outputs, name); {
		case m.Info.AnyOutputs:
			b.given[step.Outputs[name]] = openPort(m.Info)
		case found:
			b.given[step.Outputs[name]] = portOf(m.Info, output)
		default:
			return unknownKey("output", name, outputs)
		}
	}
	return nil
}

func (b *binding) fitInputs(step v2.EnsembleStep, m *member) error {
	m.takes = map[string]port{}
	var sent []v2.Tensor
	for _, name := range slices.Sorted(maps.Keys(step.Inputs)) {
		tensor := step.Inputs[name]
		switch input, found := tensorNamed(m.Info.Inputs, name); {
		case !hasFixedInputs(m.Info):
			m.takes[name] = openPort(m.Info)
		case found:
			m.takes[name] = portOf(m.Info, input)
		default:
			return unknownKey("input", name, m.Info.Inputs)
		}
		if !m.takes[name].mayTake(b.given[tensor]) {
			return fmt.Errorf("its input %q takes %s, but tensor %q, from %s, is %s", name, m.takes[name], tensor, b.describe(b.sources[tensor]), b.given[tensor])
		}
		sent = append(sent, v2.Tensor{Name: name, Datatype: b.given[tensor].datatype})
	}
	switch {
	case m.Info.AnyInputs:
		return nil
	case m.Info.Task != "":
		return tensors.CheckInputs(m.Info.Task, sent)
	}
	for _, input := range m.Info.Inputs {
		if _, isMapped := step.Inputs[input.Name]; !isMapped && !input.Optional {
			return fmt.Errorf("its input %q gets no tensor; make it a key in the input_map", input.Name)
		}
	}
	return nil
}

// hasFixedInputs is false for a text model, whose text has several names, and whose parameters may be inputs.
func hasFixedInputs(info runtimes.Info) bool { return !info.AnyInputs && info.Task == "" }

func tensorNamed(all []v2.TensorMetadata, name string) (_ v2.TensorMetadata, found bool) {
	if i := slices.IndexFunc(all, func(t v2.TensorMetadata) bool { return t.Name == name }); i >= 0 {
		return all[i], true
	}
	return v2.TensorMetadata{}, false
}

func unknownKey(side, name string, all []v2.TensorMetadata) error {
	var names []string
	for _, tensor := range all {
		names = append(names, tensor.Name)
	}
	return fmt.Errorf("its %s_map has the key %q, but the model's %[1]ss are %[3]s", side, name, lifecycle.SomeOf(names))
}
