package source

import "github.com/ortserve/ortserve/codecs"

// The backends of KServe's Hugging Face runtime that may be its own.
const (
	BackendAuto        = "auto"
	BackendHuggingFace = "huggingface"
)

// KServe has the arguments of that runtime which change an encoder's answers.
type KServe struct {
	// Backend is empty unless models are to answer as it does (--backend).
	Backend string
	// KeepsCase is --disable-lower-case, and NoSpecialTokens --disable-special-tokens.
	KeepsCase, NoSpecialTokens bool
	Predictions                codecs.PredictionForm
}
