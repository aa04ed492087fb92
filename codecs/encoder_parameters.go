package codecs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

var (
	// Question answering reads a long context in windows instead.
	truncating = []string{
		TaskFeatureExtraction, TaskSentenceEmbeddings, TaskSentenceSimilarity, TaskTextRanking,
		TaskTextClassification, TaskZeroShotClassification, TaskTokenClassification, TaskFillMask,
	}
	embedding      = []string{TaskSentenceEmbeddings, TaskSentenceSimilarity}
	ranking        = []string{TaskTextRanking}
	classifying    = []string{TaskTextClassification}
	scoring        = []string{TaskTextClassification, TaskTextRanking}
	zeroShot       = []string{TaskZeroShotClassification}
	tokenLabelling = []string{TaskTokenClassification}
	answering      = []string{TaskQuestionAnswering}
	filling        = []string{TaskFillMask}
)

var encoderParameters = []parameter{
	{
		name: "truncate", aliases: []string{"truncation", "truncate_prompt_tokens"},
		kind: truncationKind, bounds: "gte=1", tasks: truncating,
		description: "Cuts a long text instead of refusing it: to this many tokens, or with true to the model's limit.",
	},
	{
		name: "max_length",
		kind: integerKind, bounds: "gte=1", tasks: truncating,
		description: "Cuts a long text to this many tokens, unless truncate is false.",
	},
	{
		name: "truncation_direction", aliases: []string{"truncation_side"},
		kind: choiceKind("right", "left"), builtin: "right", tasks: truncating,
		description: "The end of the text that is cut off.",
	},
	{
		name: "normalize",
		kind: booleanKind, tasks: embedding,
		description: "Scales each vector to unit length. Unset, the model's modules.json decides.",
	},
	{
		name: "dimensions",
		kind: integerKind, bounds: "gte=1", tasks: embedding,
		description: "Keeps this many leading dimensions, before normalizing.",
	},
	{
		name: "prompt_name",
		kind: stringKind, tasks: embedding,
		description: "Puts this one of the model's prompts before each text. Unset, its default prompt applies.",
	},
	{
		name: "prompt",
		kind: stringKind, limit: limitPhrase, tasks: embedding,
		description: "Puts this text before each text, in place of a named prompt.",
	},
	{
		name: "top_k", aliases: []string{"top_n"},
		kind: integerKind, bounds: "gte=1", tasks: ranking,
		description: "Lists this many of the best texts. Unset lists all.",
	},
	{
		name: "return_documents", aliases: []string{"return_text"},
		kind: booleanKind, builtin: false, tasks: ranking,
		description: "Adds each text to its entry in output.",
	},
	{
		name: "top_k",
		kind: integerKind, bounds: "gte=-1", whenNull: -1, tasks: classifying,
		description: "Returns this many labels, best first. null, 0 and -1 return all. Unset returns the best.",
	},
	{
		name: "return_all_scores",
		kind: booleanKind, builtin: false, tasks: classifying,
		description: "Without top_k, returns every label in the model's order.",
	},
	{
		name: "function_to_apply",
		kind: choiceKind("softmax", "sigmoid", "none"), tasks: scoring,
		description: "Turns logits into scores. Unset, the model's config.json decides.",
	},
	{
		name: "raw_scores",
		kind: booleanKind, builtin: false, tasks: scoring,
		description: "Returns logits, as function_to_apply none does.",
	},
	{
		name: "candidate_labels",
		kind: labelsKind, limit: limitPhrases, keepsList: true, tasks: zeroShot,
		description: "The labels to score. Required. A lone string is split at its commas.",
	},
	{
		name: "hypothesis_template",
		kind: stringKind, limit: limitTemplate, tasks: zeroShot,
		description: `The sentence that each label is put into, at {}. Unset is "This example is {}."`,
	},
	{
		name: "multi_label", aliases: []string{"multi_class"},
		kind: booleanKind, builtin: false, tasks: zeroShot,
		description: "Scores each label by itself, so the scores need not sum to 1.",
	},
	{
		name: "aggregation_strategy",
		kind: choiceKind("none", "simple", "first", "average", "max"), tasks: tokenLabelling,
		description: "Joins tokens into entities. With first, average and max, a word has one label. Unset is none.",
	},
	{
		name: "grouped_entities",
		kind: booleanKind, tasks: tokenLabelling,
		description: "An older way to ask for aggregation_strategy simple.",
	},
	{
		name: "ignore_subwords",
		kind: booleanKind, tasks: tokenLabelling,
		description: "With grouped_entities, asks for aggregation_strategy first.",
	},
	{
		name: "ignore_labels",
		kind: phrasesKind, limit: limitPhrases, tasks: tokenLabelling,
		description: `Labels to leave out. Unset is ["O"].`,
	},
	{
		name: "stride",
		kind: integerKind, bounds: "gte=0", tasks: tokenLabelling,
		description: "Reads a long text in windows that share this many tokens. truncate or max_length sets their size.",
	},
	{
		name: "top_k", aliases: []string{"topk"},
		kind: integerKind, bounds: "gte=1,lte=1000", tasks: answering,
		description: "Returns up to this many answers. Unset is 1.",
	},
	{
		name: "max_seq_len",
		kind: integerKind, bounds: "gte=1", tasks: answering,
		description: "Tokens in one window, the question included. Unset is 384, or the model's limit if lower.",
	},
	{
		name: "doc_stride",
		kind: integerKind, bounds: "gte=0", tasks: answering,
		description: "Tokens of context that neighbouring windows share. Unset is 128, or half a window if lower.",
	},
	{
		name: "max_answer_len",
		kind: integerKind, bounds: "gte=1", tasks: answering,
		description: "The most tokens in an answer. Unset is 15.",
	},
	{
		name: "handle_impossible_answer",
		kind: booleanKind, builtin: false, tasks: answering,
		description: "Lets the empty answer compete.",
	},
	{
		name: "align_to_words",
		kind: booleanKind, builtin: true, tasks: answering,
		description: "Widens an answer to whole words.",
	},
	{
		name: "top_k",
		kind: integerKind, bounds: "gte=1", tasks: filling,
		description: "Returns this many candidates for each mask. Unset is 5.",
	},
	{
		name: "targets",
		kind: phrasesKind, limit: limitPhrases, tasks: filling,
		description: "Scores only these tokens. A word of several tokens counts as its first, with a warning.",
	},
}

const (
	maxPhrases     = 1024
	maxPhraseBytes = 4096
)

var (
	stringKind  = kind{"a string", boxed(decodeString), func(object) object { return typed("string", nil) }}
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
		labels = convertAll(strings.SplitN(text, ",", maxPhrases+1), strings.TrimSpace)
		labels = slices.DeleteFunc(labels, func(label string) bool { return label == "" })
		if strings.Count(text, ",") > maxPhrases {
			return nil, fmt.Errorf("more than %d strings", maxPhrases)
		}
	}
	return labels, err
}

func limitPhrase(value any, _ *scope) error {
	if phrase := value.(string); len(phrase) > maxPhraseBytes {
		return fmt.Errorf("%s has %d bytes, and may have %d", quote.Value(phrase), len(phrase), maxPhraseBytes)
	}
	return nil
}

func limitPhrases(value any, s *scope) error {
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

func limitTemplate(value any, s *scope) error {
	if !strings.Contains(value.(string), "{}") {
		return errors.New(quote.Value(value) + " has no {} to put the label in")
	}
	return limitPhrase(value, s)
}
