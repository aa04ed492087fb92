package codecs

import (
	"context"
	"time"
)

// Generator is a model that continues texts.
type Generator interface {
	// Generate returns NumReturnSequences generations for each text, text by
	// text. Unless emit is nil it gets every chunk as it is made, on the
	// calling goroutine; its first error ends the call.
	Generate(ctx context.Context, call GenerateCall, emit func(Chunk) error) ([]Generation, error)
}

// Detokenizer is a [Generator] that also takes prompts as token ids.
type Detokenizer interface {
	// Detokenize spells a prompt, without its special tokens. It fails on an id
	// that the model does not have.
	Detokenize(ctx context.Context, ids []int32) (string, error)
}

// GenerateCall is a validated request for generation.
type GenerateCall struct {
	Texts []string
	// TokenIDs, unless nil, are the prompts exactly, and Texts only their spelling.
	TokenIDs [][]int32
	Options  GenerateOptions
	// Streams says that each chunk is sent to the caller as it is emitted.
	Streams bool
	// OnCut, unless nil, is told of each text that loses tokens, before any chunk.
	OnCut func(text, tokens, kept int)
}

// GenerateOptions are a call's parameters once every default has applied.
type GenerateOptions struct {
	// MaxNewTokens is 0 when nobody set it. MaxLength, which counts the
	// prompt, applies then; when that is 0 too, DefaultNewTokens does.
	MaxNewTokens int
	MaxLength    int
	// LengthIsDefault says that the limit above did not come from the
	// request, so that it yields to the context rather than being refused.
	LengthIsDefault bool
	MinNewTokens    int
	MinLength       int
	// MinimumIsDefault says that the model or its settings set the minimum, so
	// that it yields to any maximum that is set.
	MinimumIsDefault bool
	MaxTime          time.Duration

	// DoSample is false for greedy decoding, which ignores the eight
	// fields after it. TopP and TypicalP are off at 1, and the other filters at 0.
	DoSample      bool
	Temperature   float64
	TopK          int
	TopP          float64
	MinP          float64
	TypicalP      float64
	TopH          float64
	EpsilonCutoff float64
	EtaCutoff     float64
	// Seed is the caller's, or else drawn at random.
	Seed               uint64
	NumReturnSequences int

	// NumBeams is 0 unless this is a beam search.
	NumBeams          int
	LengthPenalty     float64
	EarlyStopping     EarlyStopping
	RenormalizeLogits bool

	RepetitionPenalty float64
	FrequencyPenalty  float64
	PresencePenalty   float64
	NoRepeatNgramSize int
	// These two look at the source, or at a decoder's prompt. Both are off at 0.
	EncoderRepetitionPenalty float64
	EncoderNoRepeatNgramSize int
	// After DecayStart new tokens, the end tokens grow likelier by DecayFactor at
	// each step, unless that is 0.
	DecayStart  int
	DecayFactor float64
	// LogitBias and SequenceBias are added to the logits, before the penalties.
	LogitBias    map[int32]float32
	SequenceBias []SequenceBias
	// AllowedTokens is nil when all are.
	AllowedTokens []int32
	BadWords      [][]int32
	// BadTexts are bad words that the model has yet to tokenize.
	BadTexts            []string
	SuppressTokens      []int32
	BeginSuppressTokens []int32
	ForcedBOS           []int32
	ForcedEOS           []int32
	RemoveInvalidValues bool

	Constraint Constraint

	EOSTokenIDs []int32
	Stop        []string
	// LateStops are those of Stop that count only after MinNewTokens.
	LateStops []string
	// IncludeStop keeps the stop string at the end of the text.
	IncludeStop bool

	// Truncate cuts a prompt that is too long, to TruncateTo tokens or, when
	// that is 0, to what the context leaves.
	Truncate   bool
	TruncateTo int
	// TruncateSide is the end that is cut off: "left", "right", or empty for the model's usual one.
	TruncateSide string

	ReturnFullText            bool
	CleanUpTokenizationSpaces bool
	// KeepSpecialTokens spells them out in the generated text.
	KeepSpecialTokens bool
	// Details asks for each generated token and its log-probability.
	Details bool
	// TopTokens adds so many of the likeliest tokens to each one's details.
	TopTokens int
	// PromptDetails asks for the prompt's tokens and their log-probabilities.
	PromptDetails bool
	// EchoOnly generates nothing. Each sequence is one chunk, with no token.
	EchoOnly bool
	// NoSpecialTokens is for a text that has its own, as a rendered chat does.
	NoSpecialTokens bool
	// Literals are a [ChatPrompt]'s, for a call whose one text starts with that prompt.
	Literals []Span
	// CacheSalt keeps a prompt from being reused by calls with another salt.
	CacheSalt string
}

// SequenceBias is added to its last token's logit, when the others have just occurred.
type SequenceBias struct {
	Tokens []int32
	Bias   float32
}

// DefaultNewTokens is how much is generated when nothing sets a length or a constraint.
const DefaultNewTokens = 128

// FinishReason says why a generation ended.
type FinishReason string

// The reasons, spelled as the protocol's generate extension spells them.
const (
	FinishLength FinishReason = "length"
	FinishEOS    FinishReason = "eos_token"
	FinishStop   FinishReason = "stop_sequence"
	FinishTime   FinishReason = "max_time"
)

// Generation is one finished sequence.
type Generation struct {
	// Text starts with the prompt under ReturnFullText.
	Text            string
	FinishReason    FinishReason
	PromptTokens    int
	GeneratedTokens int
	// Tokens is filled under Details.
	Tokens []Token
	// Prompt is filled under PromptDetails. A Logprob is NaN where there is
	// none: for the first token, and for all of an encoder-decoder's source.
	Prompt []Token
}

// Token is one generated token.
type Token struct {
	ID int32 `json:"id"`
	// Text has the characters that the token completes, or a special token's name.
	Text string `json:"text"`
	// Bytes are the token's own, and may begin or end inside a character.
	Bytes string `json:"-"`
	// Offset is the byte of the sequence's text at which the token's first character
	// starts. It is at the end, or past it, for the tokens of a stop string that was removed.
	Offset int `json:"-"`
	// Logprob is the model's own, before penalties and temperature.
	Logprob float32 `json:"logprob"`
	Special bool    `json:"special"`
	// Top is filled under TopTokens, likeliest first.
	Top []Token `json:"-"`
}

// Chunk is one sequence's progress by one token. A sequence's chunk texts,
// joined, equal its Generation's Text.
type Chunk struct {
	// Index is the sequence's place among the call's generations.
	Index int
	// Text is empty while a character or a possible stop string is incomplete.
	Text string
	// Token is filled under Details.
	Token Token
	// Prompt is set on a sequence's first chunk, under PromptDetails.
	Prompt []Token
	// Finished is set on a sequence's last chunk.
	Finished *Generation
}
