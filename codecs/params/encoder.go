package params

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

var prompted = slices.Concat(embedding, ranking)

// Encoder has the parameters of the tasks that generate nothing.
var Encoder = []Parameter{
	{
		Name: "truncate", Aliases: []string{"truncation", "truncate_prompt_tokens"},
		kind: truncationKind, bounds: "gte=1", Tasks: truncating,
		Description: "Cuts a long text instead of refusing it: to this many tokens, or with true to the model's limit.",
	},
	{
		Name: "max_length",
		kind: integerKind, bounds: "gte=1", Tasks: truncating,
		Description: "Cuts a long text to this many tokens, unless truncate is false.",
	},
	{
		Name: "truncation_direction", Aliases: []string{"truncation_side"},
		kind: choiceKind("right", "left"), Tasks: truncating,
		Description: "The end of the text that is cut off. Unset is right, unless the tokenizer's files say left.",
	},
	{
		Name: "normalize",
		kind: booleanKind, Tasks: embedding,
		Description: "Scales each vector to unit length. Unset, the model's modules.json decides.",
	},
	{
		Name: "dimensions",
		kind: integerKind, bounds: "gte=1", Tasks: embedding,
		Description: "Keeps this many leading dimensions, before normalizing. Unset, the model's truncate_dim applies.",
	},
	{
		Name: "prompt_name",
		kind: stringKind, Tasks: prompted,
		Description: "Puts this one of the model's prompts before each text or, in ranking, the query. Unset, its default prompt applies.",
	},
	{
		Name: "prompt",
		kind: stringKind, limit: limitPhrase, Tasks: prompted,
		Description: "Puts this text before each text or, in ranking, the query, in place of a named prompt.",
	},
	{
		Name: "top_k", Aliases: []string{"top_n"},
		kind: integerKind, bounds: "gte=1", Tasks: ranking,
		Description: "Lists this many of the best texts. Unset lists all.",
	},
	{
		Name: "return_documents", Aliases: []string{"return_text"},
		kind: booleanKind, Builtin: false, Tasks: ranking,
		Description: "Adds each text to its entry in output.",
	},
	{
		Name: "max_tokens_per_doc",
		kind: integerKind, bounds: "gte=0", Tasks: ranking,
		Description: "Keeps this many of each text's first tokens, before it is paired with the query. 0 keeps all.",
	},
	{
		Name: "max_tokens_per_query",
		kind: integerKind, bounds: "gte=0", Tasks: ranking,
		Description: "Keeps this many of the query's first tokens. 0 keeps all.",
	},
	{
		Name: "top_k",
		kind: integerKind, bounds: "gte=-1", whenNull: -1, Tasks: classifying,
		Description: "Returns this many labels, best first. null, 0 and -1 return all. Unset returns the best.",
	},
	{
		Name: "return_all_scores",
		kind: booleanKind, Builtin: false, Tasks: classifying,
		Description: "Without top_k, returns every label in the model's order.",
	},
	{
		Name: "function_to_apply",
		kind: choiceKind("softmax", "sigmoid", "none"), Tasks: slices.Concat(scoring, labellingImages),
		Description: "Turns logits into scores. Unset, the model's config.json decides.",
	},
	{
		Name: "raw_scores",
		kind: booleanKind, Builtin: false, Tasks: scoring,
		Description: "Returns logits, as function_to_apply none does.",
	},
	{
		Name: "candidate_labels",
		kind: labelsKind, limit: limitPhrases, KeepsList: true, Tasks: zeroShot,
		Description: "The labels to score. Required. A lone string is split at its commas.",
	},
	{
		Name: "hypothesis_template",
		kind: stringKind, limit: limitTemplate, Tasks: zeroShot,
		Description: `The sentence that each label is put into, at {}. Unset is "This example is {}."`,
	},
	{
		Name: "multi_label", Aliases: []string{"multi_class"},
		kind: booleanKind, Builtin: false, Tasks: zeroShot,
		Description: "Scores each label by itself, so the scores need not sum to 1.",
	},
	{
		Name: "aggregation_strategy",
		kind: choiceKind("none", "simple", "first", "average", "max"), Tasks: tokenLabelling,
		Description: "Joins tokens into entities. With first, average and max, a word has one label. Unset is none.",
	},
	{
		Name: "grouped_entities",
		kind: booleanKind, Tasks: tokenLabelling,
		Description: "An older way to ask for aggregation_strategy simple.",
	},
	{
		Name: "ignore_subwords",
		kind: booleanKind, Tasks: tokenLabelling,
		Description: "With grouped_entities, asks for aggregation_strategy first.",
	},
	{
		Name: "ignore_labels",
		kind: phrasesKind, limit: limitPhrases, Tasks: tokenLabelling,
		Description: `Labels to leave out. Unset is ["O"].`,
	},
	{
		Name: "stride",
		kind: integerKind, bounds: "gte=0", Tasks: tokenLabelling,
		Description: "Reads a long text in windows that share this many tokens. truncate or max_length sets their size.",
	},
	{
		Name: "top_k", Aliases: []string{"topk"},
		kind: integerKind, bounds: "gte=1,lte=1000", Tasks: answering,
		Description: "Returns up to this many answers. Unset is 1.",
	},
	{
		Name: "max_seq_len",
		kind: integerKind, bounds: "gte=1", Tasks: answering,
		Description: "Tokens in one window, the question included. Unset is 384, or the model's limit if lower.",
	},
	{
		Name: "doc_stride",
		kind: integerKind, bounds: "gte=0", Tasks: answering,
		Description: "Tokens of context that neighbouring windows share. Unset is 128, or half a window if lower.",
	},
	{
		Name: "max_answer_len",
		kind: integerKind, bounds: "gte=1", Tasks: answering,
		Description: "The most tokens in an answer. Unset is 15.",
	},
	{
		Name: "handle_impossible_answer",
		kind: booleanKind, Builtin: false, Tasks: answering,
		Description: "Lets the empty answer compete.",
	},
	{
		Name: "align_to_words",
		kind: booleanKind, Builtin: true, Tasks: answering,
		Description: "Widens an answer to whole words.",
	},
	{
		Name: "top_k",
		kind: integerKind, bounds: "gte=1", Tasks: filling,
		Description: "Returns this many candidates for each mask. Unset is 5.",
	},
	{
		Name: "targets",
		kind: phrasesKind, limit: limitPhrases, Tasks: filling,
		Description: "Scores only these tokens. A word of several tokens counts as its first, with a warning.",
	},
}

const (
	maxPhrases     = 1024
	maxPhraseBytes = 4096
)

var (
	stringKind  = kind{"a string", boxed(DecodeString), func(object) object { return typed("string", nil) }}
	phrasesKind = kind{"a string or a list of strings", boxed(decodePhrases), phrasesSchema}
	labelsKind  = kind{"a string or a list of strings", boxed(decodeLabels), phrasesSchema}
)

func phrasesSchema(object) object { return oneOrMany(typed("string", nil)) }

// choiceKind decodes one of several words, in any case, to a string.
func choiceKind(words ...string) kind {
	last := len(words) - 1
	return kind{
		noun: strings.Join(words[:last], ", ") + " or " + words[last],
		decode: func(raw any) (any, error) {
			text, _ := raw.(string)
			if text = strings.ToLower(text); slices.Contains(words, text) {
				return text, nil
			}
			return nil, errWrongKind
		},
		schema: func(object) object { return typed("string", object{"enum": words}) },
	}
}

// decodePhrases keeps an empty list apart from none.
func decodePhrases(raw any) ([]string, error) {
	phrases, err := decodeStrings(raw)
	return append([]string{}, phrases...), err
}

// decodeLabels splits a lone string at its commas, but never an item of a list.
func decodeLabels(raw any) ([]string, error) {
	if items, ok := raw.([]any); ok && len(items) == 1 {
		return decodePhrases(items[0])
	}
	labels, err := decodePhrases(raw)
	if text, ok := raw.(string); ok && len(labels) == 1 && labels[0] == text {
		if strings.Count(text, ",") > maxPhrases {
			return nil, fmt.Errorf("more than %d strings", maxPhrases)
		}
		labels = []string{}
		for label := range strings.SplitSeq(text, ",") {
			if label = strings.TrimSpace(label); label != "" {
				labels = append(labels, label)
			}
		}
	}
	return labels, err
}

func limitPhrase(value any, _ *Scope) error {
	if phrase := value.(string); len(phrase) > maxPhraseBytes {
		return fmt.Errorf("%s has %d bytes, and may have %d", quote.Value(phrase), len(phrase), maxPhraseBytes)
	}
	return nil
}

func limitPhrases(value any, s *Scope) error {
	phrases := value.([]string)
	if len(phrases) > maxPhrases {
		return fmt.Errorf("%d strings exceed the limit of %d", len(phrases), maxPhrases)
	}
	for _, phrase := range phrases {
		if err := limitPhrase(phrase, s); err != nil {
			return err
		}
	}
	return nil
}

func limitTemplate(value any, s *Scope) error {
	if !strings.Contains(value.(string), "{}") {
		return errors.New(quote.Value(value) + " has no {} to put the label in")
	}
	return limitPhrase(value, s)
}
