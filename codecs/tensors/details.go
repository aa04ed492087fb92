package tensors

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

// details is the generate extension's Details or, with Token, its StreamDetails.
type details struct {
	FinishReason codecs.FinishReason `json:"finish_reason,omitempty"`
	Logprobs     []codecs.Token      `json:"logprobs,omitzero"`
	Token        *codecs.Token       `json:"token,omitempty"`
	// Prefill and TopTokens are TGI's additions. TopTokens has a list for each token.
	Prefill   []promptToken    `json:"prefill,omitempty"`
	TopTokens [][]codecs.Token `json:"top_tokens,omitempty"`
}

// promptToken has null where there is no log-probability.
type promptToken struct {
	codecs.Token
	Logprob *float32 `json:"logprob"`
}

func newPromptToken(t codecs.Token) promptToken {
	if math.IsNaN(float64(t.Logprob)) {
		return promptToken{Token: t}
	}
	return promptToken{t, new(finite(t).Logprob)}
}

// finite is for JSON, which has no infinity.
func finite(t codecs.Token) codecs.Token {
	t.Logprob = max(t.Logprob, -math.MaxFloat32)
	return t
}

func encodeDetails(sequences []codecs.Generation, streamed bool) (elements [][]byte, _ error) {
	for _, g := range sequences {
		d := details{FinishReason: g.FinishReason, Prefill: convertAll(g.Prompt, newPromptToken)}
		if d.FinishReason == codecs.FinishTime { // The extension's list of reasons is closed.
			d.FinishReason = codecs.FinishLength
		}
		tokens := convertAll(g.Tokens, finite)
		if slices.ContainsFunc(tokens, func(t codecs.Token) bool { return len(t.Top) > 0 }) {
			d.TopTokens = convertAll(tokens, func(t codecs.Token) []codecs.Token { return convertAll(t.Top, finite) })
		}
		if streamed {
			d.Token = &tokens[0]
		} else {
			d.Logprobs = tokens
		}
		element, err := json.Marshal(d)
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	return elements, nil
}
