package tensors

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

func readPairs(t params.Inputs, s *params.Scope, req *v2.InferRequest) (*reader, error) {
	indexes, err := findPairs(t, s, req.Inputs)
	if err != nil {
		return nil, err
	}
	var main, partner any
	text, err := readAround(s, req, indexes, func(r *reader, input v2.Tensor) error {
		value, err := r.textValue(input, "input "+quote.Value(input.Name))
		if err != nil {
			return err
		}
		if len(indexes) > 1 && input.Name == t.Partner {
			partner = value
		} else {
			main = value
		}
		return r.addAll(input.Parameters, "the parameters of input "+quote.Value(input.Name), 0)
	})
	if err != nil {
		return nil, err
	}

	name := req.Inputs[indexes[0]].Name
	items, isList := main.([]any)
	if t.Positional && name == "args" && partner == nil && len(items) == 2 && (t.Partner == "" || params.IsText(items[0]) && params.IsText(items[1])) {
		main = readPositional(t, items, text)
		items, _ = main.([]any)
	}
	text.Lone = !isList || name == "args" && len(items) == 1
	if texts, ok := textsInOneArgument(name, items); ok && !t.PartnerLeads {
		main, text.Lone = texts, false
	}
	var pairs []codecs.Pair
	if partner != nil {
		pairs, err = t.Zip(main, partner)
	} else {
		pairs, err = t.Read(codecs.PartsOf(params.AsList(main)...))
	}
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "input %s: %w", quote.Value(name), err)
	}
	text.Inputs = convertAll(pairs, func(pair codecs.Pair) codecs.Part {
		if t.Partner == "" {
			return codecs.Text(pair.First)
		}
		return pair
	})
	return text, s.CheckTextCount(len(pairs), codecs.Field("input "+quote.Value(name)))
}

// findPairs returns the main input's index, and then the partner's if it is there.
func findPairs(t params.Inputs, s *params.Scope, inputs []v2.Tensor) ([]int, error) {
	isPartner := func(input v2.Tensor) bool { return t.Partner != "" && input.Name == t.Partner }
	partner := slices.IndexFunc(inputs, isPartner)
	if partner >= 0 && slices.ContainsFunc(inputs[partner+1:], isPartner) {
		return nil, v2.Errorf(v2.Invalid, "input %q appears twice: send it once", t.Partner)
	}
	main := slices.IndexFunc(inputs, func(input v2.Tensor) bool { return input.Name == t.Main })
	if main < 0 || slices.Contains(textNames, t.Main) {
		others := slices.Clone(inputs)
		if partner >= 0 {
			others[partner] = v2.Tensor{}
		}
		var err error
		if main, err = findText(s, others); err != nil && t.PartnerLeads {
			return nil, v2.Errorf(v2.Invalid, "this model takes two BYTES inputs, named %s and %s", t.Partner, t.Main)
		} else if err != nil {
			return nil, err
		}
	}
	if partner < 0 {
		return []int{main}, nil
	}
	return []int{main, partner}, nil
}

// readPositional takes two arguments for a pair or, where the task has none,
// for a text and its candidate labels.
func readPositional(t params.Inputs, arguments []any, text *reader) any {
	if t.Partner != "" {
		return []any{arguments}
	}
	if slices.ContainsFunc(text.arguments, func(a codecs.Argument) bool { return a.Name == "candidate_labels" }) {
		return arguments
	}
	text.arguments = append(text.arguments, codecs.Argument{Name: "candidate_labels", Value: arguments[1], Place: "args"})
	return arguments[:1]
}
