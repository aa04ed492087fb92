// Package sample turns a model's logits into tokens. Options mean what they
// mean in transformers and apply in its order. Every step is linear in the
// vocabulary: it is never sorted, and buffers are reused.
package sample

import (
	"errors"
	"math"

	"github.com/ortserve/ortserve/codecs"
)

// Options say how one sequence picks its tokens. They add to a call's own what
// only its model can work out. A zero field is off.
type Options struct {
	codecs.Decoding
	// MinNewTokens rules out the end tokens until that many have been picked.
	MinNewTokens, MaxNewTokens int
	// Source is an encoder-decoder's source, or a decoder's prompt.
	Source []int32
	// BadNewWords are like BadWords, but count only generated tokens, as vLLM's do.
	BadNewWords [][]int32
	// Allowed, unless nil, has bit id%64 of word id/64 set for each token that may appear unforced.
	Allowed []uint64
	// Constraint, unless nil, says which tokens may come first.
	Constraint Constraint
	// Timestamps is nil unless the text has them.
	Timestamps *Timestamps
	// ScoresShaped has a token's log-probability count what the penalties and rules make of the logits.
	ScoresShaped bool
	// StopsBeam, unless nil, reports whether next ends a beam that has generated tokens.
	StopsBeam func(tokens []int32, next int32) bool
	// Stream tells apart the sequences that share a Seed.
	Stream uint64
}

// Errors that end one sequence.
var (
	errNotFinite = errors.New("the model's logits hold NaN or infinity; if it runs in reduced precision, try a wider --dtype")
	ErrNoToken   = codecs.Invalid("every token is ruled out; relax no_repeat_ngram_size, %s, bad_words_ids, suppress_tokens or allowed_token_ids", codecs.Field("min_new_tokens"))
)

var negativeInfinity = float32(math.Inf(-1))

// Sampler picks the tokens of one sequence.
type Sampler struct {
	options Options
	history history
	random  uint64
	// contenders is how many of the best tokens a pick looks at, if that is known.
	contenders int
}

// Scratch is working memory for any number of samplers on one goroutine. Its
// zero value is ready to use.
type Scratch struct {
	candidates []candidate
	contenders []candidate
	logprobs   []float32
	// ends and masked are logits that a constraint sets aside.
	ends, masked []float32
	// sparse is a row that is all ruled out between uses. The others hold what is left of a shortlist.
	sparse, short []float32
	leaders       []leader
	// histogram is all zeros between uses.
	histogram [max(1<<digitBits, len(decayTable))]float64
}

// New starts a sequence after prompt, which it does not keep.
func New(options Options, prompt []int32) *Sampler {
	return &Sampler{
		options:    options,
		history:    newHistory(options, prompt),
		random:     firstRandom(options),
		contenders: options.contenders(),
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
	return s.draw(candidates), nil
}

func (s *Sampler) draw(candidates []candidate) int32 {
	s.random += golden
	return draw(candidates, mix(s.random))
}

// argmax gives a tie to the lowest id.
func argmax(logits []float32) (int32, error) {
	token, best := 0, negativeInfinity
	for id := nextAbove(logits, 0, best); id < len(logits); id = nextAbove(logits, id+1, best) {
		token, best = id, logits[id]
		if isNaNOrPositiveInfinity(best) {
			return 0, errNotFinite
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
