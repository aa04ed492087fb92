package codecs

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
	// CachedTokens are those of the prompt that were kept from another.
	CachedTokens int
	// Stop is the stop string that ended the text, if one did.
	Stop string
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
	// PromptTokens and CachedTokens are the sequence's, for an API that sends them first.
	PromptTokens, CachedTokens int
	// Finished is set on a sequence's last chunk.
	Finished *Generation
}
