// Package sample turns a model's logits into tokens. Options mean what they
// mean in transformers and apply in its order. Every step is linear in the
// vocabulary: nothing is sorted, and buffers are reused.
package sample

import (
	"errors"
	"math"
)

// Options say how one sequence picks its tokens. A zero field is off, so the
// zero value is plain greedy decoding.
type Options struct {
	// DoSample is false for greedy decoding, as is Temperature 0. Greedy
	// decoding ignores TopK, TopP, MinP and TypicalP.
	DoSample    bool
	Temperature float64
	TopP        float64
	MinP        float64
	TypicalP    float64
	// RepetitionPenalty and NoRepeatNgramSize count the prompt. The other two
	// penalties count only generated tokens, as OpenAI's do.
	RepetitionPenalty float64
	FrequencyPenalty  float64
	PresencePenalty   float64
	TopK              int
	NoRepeatNgramSize int
	// MinNewTokens rules out EOS until that many tokens have been picked.
	MinNewTokens int
	EOS          []int32
	// LogitBias is added first.
	LogitBias map[int32]float32
	// BadWords are runs of tokens that never appear; Suppress are single ones.
	BadWords [][]int32
	Suppress []int32
	// ForcedBOS follows a prompt of one token. ForcedEOS is the MaxNewTokens-th.
	ForcedBOS, ForcedEOS []int32
	MaxNewTokens         int
	// Constraint, unless nil, says which tokens may come first.
	Constraint Constraint
	// Stream tells apart the sequences that share a Seed.
	Seed   uint64
	Stream uint64
}

// Errors that end one sequence.
var (
	ErrNotFinite = errors.New("the model's logits hold NaN or infinity; if it runs in reduced precision, try a wider --dtype")
	ErrNoToken   = errors.New("every token is ruled out; relax no_repeat_ngram_size, min_new_tokens, bad_words_ids or suppress_tokens")
)

var negativeInfinity = float32(math.Inf(-1))

// Sampler picks the tokens of one sequence.
type Sampler struct {
	options Options
	history history
	random  uint64
}

// Scratch is working memory for any number of samplers on one goroutine. Its
// zero value is ready to use.
type Scratch struct {
	candidates []candidate
	contenders []candidate
	logprobs   []float32
	// ends and masked are logits that a constraint sets aside.
	ends, masked []float32
	// histogram is all zeros between uses.
	histogram [max(1<<digitBits, len(decayTable))]float64
}

// New starts a sequence after prompt, which it does not keep.
func New(options Options, prompt []int32) *Sampler {
	return &Sampler{
		options: options,
		history: newHistory(options, prompt),
		random:  mix(mix(options.Seed+golden) + options.Stream*golden),
	}
}

// Next picks the next token and adds it to the sequence. It may overwrite logits.
func (s *Sampler) Next(logits []float32, scratch *Scratch) (int32, error) {
	if err := s.history.shape(logits, &s.options, scratch); err != nil {
		return 0, err
	}
	token, err := s.pick(logits, scratch)
	if err != nil {
		return 0, err
	}
	s.history.add(token)
	return token, nil
}

func (s *Sampler) pick(logits []float32, scratch *Scratch) (int32, error) {
	if !s.options.DoSample || s.options.Temperature <= 0 {
		return argmax(logits)
	}
	candidates, err := scratch.filter(logits, &s.options)
	if err != nil {
		return 0, err
	}
	s.random += golden
	return draw(candidates, mix(s.random)), nil
}

// argmax gives a tie to the lowest id.
func argmax(logits []float32) (int32, error) {
	token, best := 0, negativeInfinity
	for id := nextAbove(logits, 0, best); id < len(logits); id = nextAbove(logits, id+1, best) {
		token, best = id, logits[id]
		if isNaNOrPositiveInfinity(best) {
			return 0, ErrNotFinite
		}
	}
	if best == negativeInfinity {
		return 0, ErrNoToken
	}
	return int32(token), nil
}

// nextAbove finds the first logit from start on that is NaN or above floor, or
// else returns len(logits). Greedy and top-k decoding spend their time here.
func nextAbove(logits []float32, start int, floor float32) int {
	rest := logits[start:]
	for len(rest) >= 8 &&
		rest[0] <= floor && rest[1] <= floor && rest[2] <= floor && rest[3] <= floor &&
		rest[4] <= floor && rest[5] <= floor && rest[6] <= floor && rest[7] <= floor {
		rest = rest[8:]
	}
	for len(rest) > 0 && rest[0] <= floor {
		rest = rest[1:]
	}
	return len(logits) - len(rest)
}

func isNaNOrPositiveInfinity(x float32) bool { return !(x <= math.MaxFloat32) }
