package params

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// Inputs says where a task's texts are. On V2, the main input may have any name.
// A task that reads pairs has a partner too, which is known by its name.
type Inputs struct {
	Main, Partner string
	// PartnerLeads makes the partner a pair's first text, and required.
	PartnerLeads bool
	// Positional takes two texts in args for the pipeline's two arguments.
	Positional bool
}

// InputsOf describes a task's inputs.
func InputsOf(task string) Inputs {
	switch task {
	case codecs.TaskSentenceSimilarity:
		return Inputs{Main: "sentences", Partner: "source_sentence", PartnerLeads: true}
	case codecs.TaskTextRanking:
		return Inputs{Main: "texts", Partner: "query", PartnerLeads: true}
	case codecs.TaskQuestionAnswering:
		return Inputs{Main: "context", Partner: "question", PartnerLeads: true, Positional: true}
	case codecs.TaskTextClassification:
		return Inputs{Main: "text_inputs", Partner: "text_pair"}
	default:
		if codecs.MediumOf(task) != "" {
			return Inputs{Main: "inputs"}
		}
		return Inputs{Main: "text_inputs", Positional: task == codecs.TaskZeroShotClassification}
	}
}

// mainKeys may name the main texts in a JSON object.
var mainKeys = []string{"text", "texts", "context", "documents", "sentences"}

// Read makes pairs of texts, and of JSON lists of two or objects.
func (t Inputs) Read(parts []codecs.Part) ([]codecs.Pair, error) {
	var all []codecs.Pair
	for i, part := range parts {
		if pair, isPair := part.(codecs.Pair); isPair {
			all = append(all, pair)
			continue
		}
		pairs, err := t.readItem(t.Value(part))
		if err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
		all = append(all, pairs...)
	}
	return all, nil
}

// Value is a part as JSON, as a handler sees it.
func (t Inputs) Value(part codecs.Part) any {
	switch v := part.(type) {
	case codecs.Text:
		return string(v)
	case codecs.File:
		return DataURI(v)
	case codecs.JSON:
		return v.Value
	case codecs.Pair:
		if t.PartnerLeads {
			return map[string]any{t.Partner: v.First, t.mainKey(): v.Second}
		} else if v.Second == "" {
			return v.First
		}
		return map[string]any{t.mainKey(): v.First, t.Partner: v.Second}
	default:
		return part
	}
}

// IsText reports whether a value is a string.
func IsText(value any) bool {
	_, ok := value.(string)
	return ok
}

// AsList wraps a value that is no list.
func AsList(value any) []any {
	if items, ok := value.([]any); ok {
		return items
	}
	return []any{value}
}

func (t Inputs) readItem(item any) ([]codecs.Pair, error) {
	switch v := item.(type) {
	case string:
		if t.PartnerLeads {
			return nil, fmt.Errorf("the text has no %s; send that in an input of its own, named %[1]s", t.Partner)
		}
		text, err := DecodeString(v)
		return []codecs.Pair{{First: text}}, err
	case []any:
		if t.Partner != "" && len(v) == 1 && !IsText(v[0]) { // The pipeline's older form of a pair.
			return t.readItem(v[0])
		}
		if t.Partner != "" && len(v) == 2 && IsText(v[0]) && IsText(v[1]) {
			texts, err := DecodeList(v, DecodeString)
			if err != nil {
				return nil, err
			}
			return []codecs.Pair{{First: texts[0], Second: texts[1]}}, nil
		}
	case map[string]any:
		if t.Partner != "" {
			return t.readObject(v)
		}
	}
	if t.Partner == "" {
		return nil, fmt.Errorf("must be a JSON string, not %s", quote.Value(item))
	}
	return nil, fmt.Errorf("must be a text, a list of two or an object, not %s", quote.Value(item))
}

func (t Inputs) readObject(fields map[string]any) ([]codecs.Pair, error) {
	var main any
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case key == t.Partner:
		case main == nil && slices.Contains(mainKeys, key):
			main = fields[key]
		default:
			return nil, fmt.Errorf("the object has the key %s; it takes only %s and %s", quote.Value(key), t.mainKey(), t.Partner)
		}
	}
	switch partner := fields[t.Partner]; {
	case main == nil:
		return nil, fmt.Errorf("the object has no %s", t.mainKey())
	case partner == nil && t.PartnerLeads:
		return nil, fmt.Errorf("the object has no %s", t.Partner)
	case partner == nil:
		return t.Zip(main, "")
	default:
		return t.Zip(main, partner)
	}
}

func (t Inputs) mainKey() string {
	if slices.Contains(mainKeys, t.Main) {
		return t.Main
	}
	return "text"
}

// Zip pairs two lists of texts. A list of one goes with each of the other.
func (t Inputs) Zip(main, partner any) ([]codecs.Pair, error) {
	var sides [2][]string
	for side, value := range []any{main, partner} {
		name := []string{t.mainKey(), t.Partner}[side]
		for _, item := range AsList(value) {
			if !IsText(item) {
				return nil, fmt.Errorf("%s must be a text or a list of texts, but has %s", name, quote.Value(item))
			}
			text, err := DecodeString(item)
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
		return nil, fmt.Errorf("it has %d texts, but %s has %d; send as many of each, or just one of either", len(mains), t.Partner, len(partners))
	}
	pairs := make([]codecs.Pair, max(len(mains), len(partners)))
	for i := range pairs {
		if pairs[i] = (codecs.Pair{First: mains[i%len(mains)], Second: partners[i%len(partners)]}); t.PartnerLeads {
			pairs[i] = codecs.Pair{First: pairs[i].Second, Second: pairs[i].First}
		}
	}
	return pairs, nil
}

// CheckTextCount refuses no texts, and too many.
func (s *Scope) CheckTextCount(count int, place codecs.Field) error {
	noun := "texts"
	if codecs.MediumOf(s.task) != "" {
		noun = "files"
	}
	if count == 0 {
		return codecs.Invalid("%s has no %s: send at least one", place, noun)
	}
	if count > s.Limits.MaxTexts {
		return codecs.Invalid("%s has %d %s, which exceeds the limit of %d (--max-texts)", place, count, noun, s.Limits.MaxTexts)
	}
	return nil
}

// IsChat reports whether an input is a message, or a list of them.
func IsChat(item any) bool {
	if list, ok := item.([]any); ok && len(list) > 0 {
		item = list[0]
	}
	message, _ := AsObject(item)
	return message["role"] != nil && message["content"] != nil
}
