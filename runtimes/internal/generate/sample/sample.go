// Package sample turns a model's logits into tokens. Options mean what they
// mean in transformers and apply in its order. Every step is linear in the
// vocabulary: it is never sorted, and buffers are reused.
package sample

import (
	"errors"
	"math"
)

// Options say how one sequence picks its tokens. A zero field is off, so the
// zero value is plain greedy decoding.
type Options struct {
	// DoSample is false for greedy decoding, as is Temperature 0. Greedy
	// decoding ignores the filters, from TopH to Eta.
	DoSample    bool
	Temperature float64
	TopH        float64
	TopK        int
	TopP        float64
	MinP        float64
	TypicalP    float64
	Epsilon     float64
	Eta         float64
	// RepetitionPenalty and NoRepeatNgramSize count the prompt. The other two
	// penalties count only generated tokens, as OpenAI's do.
	RepetitionPenalty float64
	FrequencyPenalty  float64
	PresencePenalty   float64
	NoRepeatNgramSize int
	// SourcePenalty favours the tokens of Source, and no run of SourceNgramSize
	// tokens is copied from it. A decoder's Source is its prompt.
	Source          []int32
	SourcePenalty   float64
	SourceNgramSize int
	// MinNewTokens rules out EOS until that many tokens have been picked.
	MinNewTokens int
	EOS          []int32
	// Once DecayStart tokens are picked, EOS grows likelier by DecayFactor at each step.
	DecayStart  int
	DecayFactor float64
	// LogitBias and SequenceBias are added first.
	LogitBias    map[int32]float32
	SequenceBias []Bias
	// BadWords are runs of tokens that never appear, even if they start in the
	// prompt. BadNewWords count only generated tokens, as vLLM's do.
	BadWords, BadNewWords [][]int32
	// Suppress never appear, and SuppressFirst never start the text.
	Suppress, SuppressFirst []int32
	// Allowed, unless nil, has bit id%64 of word id/64 set for each token that may appear unforced.
	Allowed []uint64
	// RemoveInvalid makes every logit finite.
	RemoveInvalid bool
	// ForcedBOS follows a prompt of one token. ForcedEOS is the MaxNewTokens-th.
	ForcedBOS, ForcedEOS []int32
	MaxNewTokens         int
	// Constraint, unless nil, says which tokens may come first.
	Constraint Constraint
	// Stream tells apart the sequences that share a Seed.
	Seed   uint64
	Stream uint64
}

// Bias is added to the logit of its last token, when the others have just occurred.
type Bias struct {
	Tokens []int32
	Bias   float32
}

// Errors that end one sequence.
var (
	ErrNotFinite = errors.New("the model's logits hold NaN or infinity; if it runs in reduced precision, try a wider --dtype")
	ErrNoToken   = errors.New("every token is ruled out; relax no_repeat_ngram_size, min_new_tokens, bad_words_ids, suppress_tokens or allowed_token_ids")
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
		random:  firstRandom(options),
	}
}

func firstRandom(o Options) uint64 { return mix(mix(o.Seed+golden) + o.Stream*golden) }

func (o *Options) samples() bool { return o.DoSample && o.Temperature > 0 }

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
	if !s.options.samples() {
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
