package codecs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// textInputs says where a task's texts are. The main input may have any name.
// A task that reads pairs has a partner too, which is known by its name.
type textInputs struct {
	main, partner string
	// partnerLeads makes the partner a pair's first text, and required.
	partnerLeads bool
	// positional takes two texts in args for the pipeline's two arguments.
	positional bool
}

func (t textInputs) required() []string {
	if t.partnerLeads {
		return []string{t.partner, t.main}
	}
	return []string{t.main}
}

// mainKeys may name the main texts in a JSON object.
var mainKeys = []string{"text", "texts", "context", "documents", "sentences"}

func (t textInputs) read(s *params.Scope, req *v2.InferRequest) (*textRequest, *EncodeCall, error) {
	indexes, err := t.find(s, req.Inputs)
	if err != nil {
		return nil, nil, err
	}
	var main, partner any
	text, err := readAround(s, req, indexes, func(r *reader, input v2.Tensor) error {
		value, err := r.textValue(input, "input "+quote.Value(input.Name))
		if err != nil {
			return err
		}
		if len(indexes) > 1 && input.Name == t.partner {
			partner = value
		} else {
			main = value
		}
		return r.addAll(input.Parameters, "the parameters of input "+quote.Value(input.Name), 0)
	})
	if err != nil {
		return nil, nil, err
	}

	name := req.Inputs[indexes[0]].Name
	items, isList := main.([]any)
	if t.positional && name == "args" && partner == nil && len(items) == 2 && (t.partner == "" || isText(items[0]) && isText(items[1])) {
		main = t.readPositional(items, text)
		items, _ = main.([]any)
	}
	request := &EncodeCall{Lone: !isList || name == "args" && len(items) == 1}
	if texts, ok := textsInOneArgument(name, items); ok && !t.partnerLeads {
		main, request.Lone = texts, false
	}
	if partner != nil {
		request.Texts, err = t.zip(main, partner)
	} else {
		request.Texts, err = t.readItems(main)
	}
	if err != nil {
		return nil, nil, v2.Errorf(v2.Invalid, "input %s: %w", quote.Value(name), err)
	}
	request.Lone = request.Lone && len(request.Texts) == 1
	return text, request, checkTextCount(s, len(request.Texts), "input "+quote.Value(name))
}

// find returns the main input's index, and then the partner's if it is there.
func (t textInputs) find(s *params.Scope, inputs []v2.Tensor) ([]int, error) {
	isPartner := func(input v2.Tensor) bool { return t.partner != "" && input.Name == t.partner }
	partner := slices.IndexFunc(inputs, isPartner)
	if partner >= 0 && slices.ContainsFunc(inputs[partner+1:], isPartner) {
		return nil, v2.Errorf(v2.Invalid, "input %q appears twice: send it once", t.partner)
	}
	main := slices.IndexFunc(inputs, func(input v2.Tensor) bool { return input.Name == t.main })
	if main < 0 || slices.Contains(textNames, t.main) {
		others := slices.Clone(inputs)
		if partner >= 0 {
			others[partner] = v2.Tensor{}
		}
		var err error
		if main, err = findText(s, others); err != nil && t.partnerLeads {
			return nil, v2.Errorf(v2.Invalid, "this model takes two BYTES inputs, named %s and %s", t.partner, t.main)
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
func (t textInputs) readPositional(arguments []any, text *textRequest) any {
	if t.partner != "" {
		return []any{arguments}
	}
	if slices.ContainsFunc(text.arguments, func(a params.Argument) bool { return a.Name == "candidate_labels" }) {
		return arguments
	}
	text.arguments = append(text.arguments, params.Argument{Name: "candidate_labels", Value: arguments[1], Place: "args"})
	return arguments[:1]
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok
}

func asList(value any) []any {
	if items, ok := value.([]any); ok {
		return items
	}
	return []any{value}
}

// readItems reads texts, and pairs as JSON lists of two or as objects.
func (t textInputs) readItems(value any) ([]Pair, error) {
	var all []Pair
	for i, item := range asList(value) {
		pairs, err := t.readItem(item)
		if err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
		all = append(all, pairs...)
	}
	return all, nil
}

func (t textInputs) readItem(item any) ([]Pair, error) {
	switch v := item.(type) {
	case string:
		if t.partnerLeads {
			return nil, fmt.Errorf("the text has no %s; send that in an input of its own, named %[1]s", t.partner)
		}
		text, err := params.DecodeString(v)
		return []Pair{{First: text}}, err
	case []any:
		if t.partner != "" && len(v) == 1 && !isText(v[0]) { // The pipeline's older form of a pair.
			return t.readItem(v[0])
		}
		if t.partner != "" && len(v) == 2 && isText(v[0]) && isText(v[1]) {
			texts, err := params.DecodeList(v, params.DecodeString)
			if err != nil {
				return nil, err
			}
			return []Pair{{texts[0], texts[1]}}, nil
		}
	case map[string]any:
		if t.partner != "" {
			return t.readObject(v)
		}
	}
	if t.partner == "" {
		return nil, fmt.Errorf("must be a JSON string, not %s", quote.Value(item))
	}
	return nil, fmt.Errorf("must be a text, a list of two or an object, not %s", quote.Value(item))
}

func (t textInputs) readObject(fields map[string]any) ([]Pair, error) {
	var main any
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case key == t.partner:
		case main == nil && slices.Contains(mainKeys, key):
			main = fields[key]
		default:
			return nil, fmt.Errorf("the object has the key %s; it takes only %s and %s", quote.Value(key), t.mainKey(), t.partner)
		}
	}
	switch partner := fields[t.partner]; {
	case main == nil:
		return nil, fmt.Errorf("the object has no %s", t.mainKey())
	case partner == nil && t.partnerLeads:
		return nil, fmt.Errorf("the object has no %s", t.partner)
	case partner == nil:
		return t.zip(main, "")
	default:
		return t.zip(main, partner)
	}
}

func (t textInputs) mainKey() string {
	if slices.Contains(mainKeys, t.main) {
		return t.main
	}
	return "text"
}

// zip pairs two lists of texts. A list of one goes with each of the other.
func (t textInputs) zip(main, partner any) ([]Pair, error) {
	var sides [2][]string
	for side, value := range []any{main, partner} {
		name := []string{t.mainKey(), t.partner}[side]
		for _, item := range asList(value) {
			if !isText(item) {
				return nil, fmt.Errorf("%s must be a text or a list of texts, but has %s", name, quote.Value(item))
			}
			text, err := params.DecodeString(item)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			sides[side] = append(sides[side], text)
		}
		if len(sides[side]) == 0 {
			return nil, fmt.Errorf("%s has no texts: send at least one", name)
		}
	}
	mains, partners := sides[0], sides[1]
	if len(mains) != len(partners) && len(mains) != 1 && len(partners) != 1 {
		return nil, fmt.Errorf("it has %d texts, but %s has %d; send as many of each, or just one of either", len(mains), t.partner, len(partners))
	}
	pairs := make([]Pair, max(len(mains), len(partners)))
	for i := range pairs {
		if pairs[i] = (Pair{mains[i%len(mains)], partners[i%len(partners)]}); t.partnerLeads {
			pairs[i] = Pair{pairs[i].Second, pairs[i].First}
		}
	}
	return pairs, nil
}
