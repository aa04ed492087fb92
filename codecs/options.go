package codecs

import (
	"time"

	"github.com/ortserve/ortserve/v2/jsontree"
)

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

	Decoding
	NumReturnSequences int
	// AllowedTokens is nil when all are.
	AllowedTokens []int32
	// BadTexts are bad words that the model has yet to tokenize.
	BadTexts   []string
	Constraint Constraint

	Stop []string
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
	// PromptOnly runs nothing. Each prompt has one generation, with only its PromptTokens.
	PromptOnly bool
	// NoSpecialTokens is for a text that has its own, as a rendered chat does.
	NoSpecialTokens bool
	// CacheSalt keeps a prompt from being reused by calls with another salt.
	CacheSalt string
	// Private says that a handler may have written some of the prompt, or may hide some of the reply.
	Private bool
	// HidesPrompt says the former. The reply then has neither the prompt's ids nor
	// how much of it was cached, which would confirm a guess at it.
	HidesPrompt bool
}

// Decoding says how tokens are picked, and reaches the sampler as it is. Its
// fields mean what transformers' do. A zero one is off, so the zero value is greedy.
type Decoding struct {
	// DoSample is false for greedy decoding, as is Temperature 0. That ignores the
	// filters, from TopK to EtaCutoff. TopP and TypicalP are also off at 1.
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
	Seed uint64

	// NumBeams is 0 unless this is a beam search.
	NumBeams      int
	LengthPenalty float64
	EarlyStopping EarlyStopping
	// RenormalizeLogits scores a beam's token by its share of what the penalties leave.
	RenormalizeLogits bool

	// These two count the prompt.
	RepetitionPenalty float64
	NoRepeatNgramSize int
	// These two count only generated tokens, as OpenAI's do.
	FrequencyPenalty float64
	PresencePenalty  float64
	// These two look at the source, or at a decoder's prompt.
	EncoderRepetitionPenalty float64
	EncoderNoRepeatNgramSize int

	EOSTokenIDs []int32
	// After DecayStart new tokens, the end tokens grow likelier by DecayFactor at each step.
	DecayStart  int
	DecayFactor float64
	// LogitBias and SequenceBias are added to the logits, before the penalties.
	LogitBias    map[int32]float32
	SequenceBias []SequenceBias
	// BadWords are runs of tokens that never appear, even if they start in the prompt.
	BadWords [][]int32
	// SuppressTokens never appear, and BeginSuppressTokens never start the text.
	SuppressTokens, BeginSuppressTokens []int32
	// ForcedBOS follows a prompt of one token. ForcedEOS is the last that the length allows.
	ForcedBOS, ForcedEOS []int32
	// RemoveInvalidValues makes every logit finite.
	RemoveInvalidValues bool
}

// SequenceBias is added to its last token's logit, when the others have just occurred.
type SequenceBias struct {
	Tokens []int32
	Bias   float32
}

// DefaultNewTokens is how much is generated when nothing sets a length or a constraint.
const DefaultNewTokens = 128

// EarlyStopping says when a beam search that has enough results gives up.
type EarlyStopping uint8

// The values of early_stopping: false, true and "never".
const (
	StopWhenUnlikelyToImprove EarlyStopping = iota
	StopWhenEnoughFinished
	StopWhenUnableToImprove
)

// Constraint is the form that generated text must have. At most one field is set.
type Constraint struct {
	JSONSchema jsontree.Object
	// Regex must match the whole text.
	Regex   string
	Choices []string
}

// IsZero reports whether any text will do.
func (c Constraint) IsZero() bool { return c.JSONSchema == nil && c.Regex == "" && len(c.Choices) == 0 }
