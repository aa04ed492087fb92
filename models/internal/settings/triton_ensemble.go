package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// EnsemblePlatform is the platform of a model whose steps are other models.
const EnsemblePlatform = "ensemble"

// IsEnsemble reports whether the model needs no files.
func (t Triton) IsEnsemble() bool { return t.model.Runtime == EnsemblePlatform }

func (t *Triton) readSteps(top *object) {
	m := &t.model
	// Each step has its own.
	top.harmless("instance_group", "dynamic_batching", "parameters")
	scheduling := top.child("ensemble_scheduling")
	// It only paces the parts that one step streams to the next.
	scheduling.accept("max_inflight_requests", "0")
	for _, step := range scheduling.each("step") {
		m.Steps = append(m.Steps, readStep(step))
	}
	if len(m.Steps) == 0 {
		*top.err = cmp.Or(*top.err, errors.New("an ensemble needs ensemble_scheduling with at least one step"))
	}
	t.requireTensors(top, "an ensemble")
}

func readStep(step *object) v2.EnsembleStep {
	step.refuse("model_namespace", "give every model a name of its own, and remove it")
	result := v2.EnsembleStep{Model: step.text("model_name"), Version: -1}
	if result.Model == "" {
		step.fail("model_name", "", "the name of a model")
	}
	if value := step.take("model_version"); value != nil {
		result.Version = step.toInteger("model_version", value, -1, maxInteger)
	}
	result.Inputs, result.Outputs = readMapping(step, "input_map"), readMapping(step, "output_map")
	return result
}

func readMapping(step *object, field string) map[string]string {
	mapping := map[string]string{}
	for _, pair := range step.each(field) {
		key, value := pair.text("key"), pair.text("value")
		switch {
		case key == "":
			pair.fail("key", key, "the name of a tensor of the step's model")
		case value == "":
			pair.fail("value", value, "the name of a tensor of the ensemble")
		case mapping[key] != "":
			pair.fail("key", key, "there only once")
		}
		mapping[key] = value
	}
	if len(mapping) == 0 {
		*step.err = cmp.Or(*step.err, fmt.Errorf(`%s%s is missing; add one such as { key: "THE_MODELS_NAME" value: "THE_ENSEMBLES_NAME" }`, step.prefix, field))
	}
	return mapping
}

// requireTensors is for a model that has no graph to read them from.
func (t *Triton) requireTensors(top *object, kind string) {
	check := func(field string, tensors []v2.TensorMetadata) {
		if len(tensors) == 0 {
			*top.err = cmp.Or(*top.err, fmt.Errorf("%s needs its tensors listed under %s, each with a name, a data_type and dims", kind, field))
		}
		for i, tensor := range tensors {
			if slices.ContainsFunc(tensors[:i], func(other v2.TensorMetadata) bool { return other.Name == tensor.Name }) {
				top.fail(fmt.Sprintf("%s[%d].name", field, i), tensor.Name, "there only once")
			}
		}
	}
	check("input", t.model.Inputs)
	check("output", t.model.Outputs)
}
