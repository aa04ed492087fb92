package speech

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// options are a call's parameters, over the model's own.
type options struct {
	params.Values
	decoding codecs.Decoding
	// temperatures are tried in turn on each window.
	temperatures []float64
	// prompt is nil for none, and otherwise starts with the token that marks earlier text.
	prompt []int32

	segmented, conditions, promptsAll bool
}

// libraryDefaults are transformers' own.
var libraryDefaults = params.Values{"temperature": []float64{0}, "top_k": 50, "length_penalty": 1.0}

func (m *Model) readOptions(call resolve.MediaCall) (_ *options, err error) {
	v := maps.Clone(libraryDefaults)
	for _, layer := range []params.Values{m.config.defaults, call.Parameters} {
		for name, value := range layer {
			if layer.Has(name) {
				v[name] = value
			}
		}
	}
	o := &options{
		Values: v, temperatures: params.ValueOf[[]float64](v, "temperature"), segmented: params.ValueOf[bool](v, "return_timestamps"),
		conditions: params.ValueOf[bool](v, "condition_on_prev_tokens"), promptsAll: v["prompt_condition_type"] == "all-segments",
		decoding: codecs.Decoding{
			NumBeams: params.ValueOf[int](v, "num_beams"), LengthPenalty: params.ValueOf[float64](v, "length_penalty"),
			RepetitionPenalty: params.ValueOf[float64](v, "repetition_penalty"), NoRepeatNgramSize: params.ValueOf[int](v, "no_repeat_ngram_size"),
			TopK: params.ValueOf[int](v, "top_k"), TopP: params.ValueOf[float64](v, "top_p"), Seed: params.ValueOf[uint64](v, "seed"),
			EOSTokenIDs: m.config.Ends, SuppressTokens: m.config.Suppress, BeginSuppressTokens: m.config.BeginSuppress,
		},
	}
	if !v.Has("seed") {
		o.decoding.Seed = rand.Uint64()
	}
	longest := engine.Request{Source: m.positions, Prompt: []int32{m.config.Start}, Sampling: sample.Options{Decoding: o.decoding, MaxNewTokens: m.limits.MaxContext - 1}}
	switch _, err := m.config.opening(v, o.segmented); {
	case err != nil:
		return nil, err
	case o.promptsAll && !o.conditions:
		return nil, codecs.Refuse("prompt_condition_type", "all-segments needs %s to be true", codecs.Field("condition_on_prev_tokens"))
	case o.decoding.NumBeams > 1 && !m.limits.CanHold(&longest):
		return nil, codecs.Refuse("num_beams", "%d beams cannot run at once; lower it, or raise --max-sequences, now %d, or %s",
			o.decoding.NumBeams, m.limits.MaxSequences, m.limits.Budget.Flag())
	}
	o.prompt, err = m.promptTokens(params.ValueOf[string](v, "prompt"))
	if count, most := len(o.prompt)-1, m.mostHeard(); count > most { // The rest of the context is for the text.
		call.Warn("%s has %d tokens, of which the model reads the last %d", codecs.Field("prompt"), count, most)
		o.prompt = slices.Concat(o.prompt[:1], o.prompt[1+count-most:])
	}
	return o, err
}

func (m *Model) promptTokens(text string) ([]int32, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	previous, found := m.Tokenizer.TokenID("<|startofprev|>")
	if !found || int(previous) >= m.Shape.Vocabulary {
		return nil, codecs.Refuse("prompt", "this model has no <|startofprev|> token; leave it out")
	}
	if err := m.CheckTextSize(text); err != nil {
		return nil, err
	}
	tokens, err := m.Tokenizer.IDs(" "+text, false)
	if err != nil {
		return nil, codecs.Refuse("prompt", "%w", err)
	}
	if slices.ContainsFunc(tokens, func(token int32) bool { return token >= m.config.Ends[0] }) {
		return nil, codecs.Refuse("prompt", "it spells one of the model's special tokens; send plain text")
	}
	return append([]int32{previous}, tokens...), nil
}

// threshold is the named one, and whether it is set.
func (o *options) threshold(name string) (float64, bool) {
	value, isSet := o.Values[name].(float64)
	return value, isSet
}
