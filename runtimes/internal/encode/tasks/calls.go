package tasks

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
)

// Each call below gives one result for each text or pair, in order. An option
// left at zero takes the default. Offsets count Unicode code points, as Python
// does. Types with JSON tags marshal as transformers' pipelines return them.

// Truncation says what happens to a text that is longer than the model takes.
// The zero value refuses it.
type Truncation struct {
	Enabled bool
	// Tokens is a lower limit than the model's, special tokens included.
	Tokens int
	// Side is "left" to cut the start of the text, and "right" to cut its end.
	// When it is empty, the tokenizer's files decide.
	Side string
}

// Embedder is a model that makes one vector of each text.
type Embedder interface {
	Embed(ctx context.Context, call EmbedCall) ([]Embedding, error)
}

// Embedding is one text's vector.
type Embedding struct {
	Vector []float32
	Reading
}

// Comparer is an [Embedder] that says how alike two of its vectors are.
type Comparer interface {
	Embedder
	Compare(a, b []float32) float32
}

// Prompt is put before a text. When Text is nil, the model's prompt of this
// Name is, or else its default one.
type Prompt struct {
	Text *string
	Name string
}

// EmbedCall is a request for sentence embeddings.
type EmbedCall struct {
	Texts []string
	// TokenIDs are texts that the caller has tokenized, in place of Texts.
	TokenIDs   [][]int32
	Truncation Truncation
	Prompt     Prompt
	// Dimensions keeps the start of each vector, before it is normalized. At
	// zero, the model's files decide.
	Dimensions int
	// Normalize scales to unit length. When it is nil, the model's files decide.
	Normalize *bool
}

// FeatureExtractor is a model that makes one vector of each token.
type FeatureExtractor interface {
	ExtractFeatures(ctx context.Context, call FeaturesCall) ([]Features, error)
}

// FeaturesCall is a request for hidden states.
type FeaturesCall struct {
	Texts      []string
	Truncation Truncation
}

// Features are one text's last hidden states, special tokens included.
type Features struct {
	States [][]float32
	Reading
}

// ScoreFunction turns logits into scores. The empty one is the model's own.
type ScoreFunction string

// The functions, spelled as function_to_apply spells them.
const (
	ScoreSoftmax ScoreFunction = "softmax"
	ScoreSigmoid ScoreFunction = "sigmoid"
	ScoreRaw     ScoreFunction = "none"
)

// Ranker is a cross-encoder: a model that scores how well two texts match.
type Ranker interface {
	Rank(ctx context.Context, call RankCall) ([]Relevance, error)
}

// RankCall is a request to score pairs of a query and a text.
type RankCall struct {
	Pairs      []codecs.Pair
	Truncation Truncation
	Function   ScoreFunction
	// Prompt goes before each query.
	Prompt Prompt
}

// Relevance is one pair's score.
type Relevance struct {
	Score float32
	Reading
}

// Classifier is a model that scores its labels for each text.
type Classifier interface {
	Classify(ctx context.Context, call ClassifyCall) ([]Classification, error)
}

// ClassifyCall is a request for text classification.
type ClassifyCall struct {
	// Texts are lone texts where Second is empty.
	Texts      []codecs.Pair
	Truncation Truncation
	Function   ScoreFunction
	// TopK is how many labels the reply will list for each text, or all unless it is positive.
	TopK int
}

// Classification is one text's score for every label, in the labels' own order.
type Classification struct {
	Scores []codecs.LabelScore
	Reading
}

// ZeroShotClassifier is an entailment model, which scores the caller's labels.
type ZeroShotClassifier interface {
	ClassifyZeroShot(ctx context.Context, call ZeroShotCall) ([]Classification, error)
}

// ZeroShotCall is a request for zero-shot classification.
type ZeroShotCall struct {
	Texts      []string
	Truncation Truncation
	Labels     []string
	// Template makes a hypothesis of each label, which replaces its {}.
	Template string
	// MultiLabel scores each label by itself, not against the others.
	MultiLabel bool
}

// Aggregation says how tokens are joined into entities. The empty one is none.
type Aggregation string

// The strategies, spelled as aggregation_strategy spells them.
const (
	AggregateNone    Aggregation = "none"
	AggregateSimple  Aggregation = "simple"
	AggregateFirst   Aggregation = "first"
	AggregateAverage Aggregation = "average"
	AggregateMax     Aggregation = "max"
)

// TokenClassifier is a model that labels each token.
type TokenClassifier interface {
	ClassifyTokens(ctx context.Context, call TokensCall) ([]Entities, error)
}

// TokensCall is a request for token classification.
type TokensCall struct {
	Texts       []string
	Truncation  Truncation
	Aggregation Aggregation
	// IgnoreLabels are left out of the result. When it is nil, "O" is.
	IgnoreLabels []string
	// Stride, unless nil, reads a long text in windows that share so many tokens.
	Stride *int
}

// Entities are what was found in one text.
type Entities struct {
	Entities []Entity
	Reading
}

// Entity is one token, with Label and Index, or else several, with Group.
type Entity struct {
	Label string  `json:"entity,omitempty"`
	Group string  `json:"entity_group,omitempty"`
	Score float32 `json:"score"`
	Index *int    `json:"index,omitempty"`
	Word  string  `json:"word"`
	Start int     `json:"start"`
	End   int     `json:"end"`
}

// Answerer is a model that finds a question's answer in a context.
type Answerer interface {
	Answer(ctx context.Context, call AnswerCall) ([]Answers, error)
}

// AnswerCall is a request for extractive question answering.
type AnswerCall struct {
	// Pairs are each a question and then its context.
	Pairs []codecs.Pair
	TopK  int
	// WindowTokens bounds a question and a part of its context together, and
	// Stride, unless nil, is how many tokens neighbouring parts share.
	WindowTokens    int
	Stride          *int
	MaxAnswerTokens int
	// AllowNoAnswer lets the empty answer compete.
	AllowNoAnswer bool
	// SplitWords lets an answer start or end inside a word.
	SplitWords bool
}

// Answers are one question's answers, best first.
type Answers struct {
	Answers []Answer
	Reading
}

// Answer is a span of the context.
type Answer struct {
	Score float32 `json:"score"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Text  string  `json:"answer"`
}

// MaskFiller is a model that predicts masked tokens.
type MaskFiller interface {
	FillMasks(ctx context.Context, call FillCall) ([]Fills, error)
}

// FillCall is a request to fill masks.
type FillCall struct {
	Texts      []string
	Truncation Truncation
	TopK       int
	// Targets, if any, are the only candidates.
	Targets []string
}

// Fills are the candidates for each mask of one text, best first.
type Fills struct {
	Masks [][]Fill
	Reading
	// Warnings name the targets that are not one token of the vocabulary.
	Warnings []string
}

// Fill is one candidate for a mask.
type Fill struct {
	Score float32 `json:"score"`
	ID    int32   `json:"token"`
	Token string  `json:"token_str"`
	// Sequence is the text with the token in place.
	Sequence string `json:"sequence"`
}
