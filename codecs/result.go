package codecs

import (
	"encoding/json"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// Result is the answer to a [Request].
type Result struct {
	// Options are what a generation ran with. Seed matters under DoSample.
	Options GenerateOptions
	// Prompts are the texts that were continued, as the caller may see them.
	Prompts []string
	// PromptIDs has each prompt's tokens under PromptOnly, unless a handler may have written them.
	PromptIDs [][]int32
	// Generations has Options.NumReturnSequences for each input, in order.
	Generations []Generation
	// RunnersUp has, for each input, the sequences that best_of passed over.
	RunnersUp [][]Generation
	// HasTools says that a chat's reply could call some, whoever offered them.
	HasTools bool
	// NewParser starts to take apart one sequence's text, as the hooks have left it.
	NewParser func(ParseOptions) Parser

	// Output is the list that an encoder's pipeline would return. It has one
	// element for each input, except where the pipeline spreads a lone input's
	// results over the list, or ranks the inputs.
	Output []any
	// Readings has one for each text or pair that an encoder read.
	Readings []Reading
	// Embeddings has one for each input of [TaskSentenceEmbeddings] or [TaskImageFeatureExtraction].
	Embeddings [][]float32
	// Transcripts has one for each input of [TaskSpeechRecognition].
	Transcripts []Transcript
	// Heads has one for each input, if the request wants them.
	Heads []Head
	// Columns are an encoder's other V2 outputs, by name.
	Columns map[string]v2.Tensor

	// Value, unless nil, is a handler's reply. It is the body on POST / and TEI's
	// routes, and "output" on V2. Other routes read Generations, Embeddings and Transcripts,
	// which the handler has rewritten to match.
	Value json.RawMessage

	// Ignored names the keys that had no effect. Warnings explains those, and
	// whatever else the caller should know.
	Ignored  []string
	Warnings []string
}

// Reading is how much of one text, or pair, an encoder read.
type Reading struct {
	PromptTokens int
	// TruncatedTo is the length that the text was cut to, or 0 if it is whole.
	TruncatedTo int
}

// LabelScore is a classifier's element of [Result.Output], alone or in a list.
type LabelScore struct {
	Label string  `json:"label"`
	Score float32 `json:"score"`
}

// ZeroShotLabels is an element of [Result.Output] for [TaskZeroShotClassification], best first.
type ZeroShotLabels struct {
	Sequence string    `json:"sequence"`
	Labels   []string  `json:"labels"`
	Scores   []float32 `json:"scores"`
}

// PromptTokens counts the tokens that the model read, over all the inputs.
func (r *Result) PromptTokens() (total int) {
	for i := 0; i < len(r.Generations); i += max(1, r.Options.NumReturnSequences) {
		total += r.Generations[i].PromptTokens
	}
	for _, reading := range r.Readings {
		total += reading.PromptTokens
	}
	for _, transcript := range r.Transcripts {
		total += transcript.PromptTokens
	}
	return total
}

// CachedTokens counts those of them that were kept from earlier prompts.
func (r *Result) CachedTokens() (total int) {
	for i := 0; i < len(r.Generations); i += max(1, r.Options.NumReturnSequences) {
		total += r.Generations[i].CachedTokens
	}
	return total
}

// GeneratedTokens counts those of every sequence, even one that best_of passed over.
func (r *Result) GeneratedTokens() (total int) {
	for _, g := range slices.Concat(r.Generations, slices.Concat(r.RunnersUp...)) {
		total += g.GeneratedTokens
	}
	for _, transcript := range r.Transcripts {
		total += transcript.GeneratedTokens
	}
	return total
}
