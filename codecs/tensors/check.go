package tensors

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// CheckInputs fails unless a model of the task finds its texts among inputs with
// these names and datatypes, and reads all the others. An empty datatype may be any.
func CheckInputs(task string, inputs []v2.Tensor) error {
	s, names := params.ScopeOf(task, codecs.Limits{}), params.InputsOf(task)
	inputs = convertAll(inputs, func(input v2.Tensor) v2.Tensor {
		return v2.Tensor{Name: input.Name, Datatype: cmp.Or(input.Datatype, v2.Bytes)}
	})
	texts, err := findPairs(names, s, inputs)
	switch {
	case names.PartnerLeads && len(texts) < 2:
		return fmt.Errorf("the model takes two BYTES inputs, named %s and %s", names.Partner, names.Main)
	case err != nil:
		return fmt.Errorf("the model takes its text in one BYTES input, such as %s, and its parameters in inputs of their own names", names.Main)
	}
	for i, input := range inputs {
		switch isText := slices.Contains(texts, i); {
		case isText && input.Datatype != v2.Bytes:
			return fmt.Errorf("its input %q takes BYTES, not %s", input.Name, input.Datatype)
		case !isText && !takesArgument(s, input.Name):
			return fmt.Errorf("the input %q is neither the model's text nor a parameter of its task, %s", input.Name, task)
		}
	}
	return nil
}
