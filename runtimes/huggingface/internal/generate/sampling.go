package generate

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	v2 "github.com/ortserve/ortserve/v2"
)

// samplingOptions has all that does not depend on the prompt.
func (g *Model) samplingOptions(o *codecs.GenerateOptions) (_ sample.Options, err error) {
	options := sample.Options{
		DoSample: o.DoSample, Seed: o.Seed, Temperature: o.Temperature,
		TopH: o.TopH, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP, TypicalP: o.TypicalP, Epsilon: o.EpsilonCutoff, Eta: o.EtaCutoff,
		RepetitionPenalty: o.RepetitionPenalty, FrequencyPenalty: o.FrequencyPenalty, PresencePenalty: o.PresencePenalty,
		NoRepeatNgramSize: o.NoRepeatNgramSize, SourcePenalty: o.EncoderRepetitionPenalty, SourceNgramSize: o.EncoderNoRepeatNgramSize,
		EOS: o.EOSTokenIDs, DecayStart: o.DecayStart, DecayFactor: o.DecayFactor, ForcedBOS: o.ForcedBOS, ForcedEOS: o.ForcedEOS,
		LogitBias: o.LogitBias, BadWords: o.BadWords, Suppress: o.SuppressTokens, SuppressFirst: o.BeginSuppressTokens,
		Allowed: sample.Set(o.AllowedTokens), RemoveInvalid: o.RemoveInvalidValues,
	}
	for _, bias := range o.SequenceBias {
		options.SequenceBias = append(options.SequenceBias, sample.Bias(bias))
	}
	options.BadNewWords, err = g.tokenizeBadWords(o.BadTexts)
	return options, err
}

// tokenizeBadWords gives each word's tokens at the start of a text, and after a space.
func (g *Model) tokenizeBadWords(words []string) (runs [][]int32, _ error) {
	for _, word := range words {
		word = strings.TrimLeftFunc(word, unicode.IsSpace)
		for _, text := range []string{word, " " + word} {
			ids, err := g.Tokenizer.IDs(text, false)
			if err != nil {
				return nil, v2.Errorf(v2.Invalid, "bad_words: %w", err)
			}
			if len(ids) > 0 && (len(runs) == 0 || !slices.Equal(ids, runs[len(runs)-1])) {
				runs = append(runs, ids)
			}
		}
	}
	return runs, nil
}

func beamOptions(o *codecs.GenerateOptions) sample.BeamOptions {
	return sample.BeamOptions{
		Beams: o.NumBeams, LengthPenalty: o.LengthPenalty, Renormalize: o.RenormalizeLogits,
		StopEarly: o.EarlyStopping == codecs.StopWhenEnoughFinished, NeverGuess: o.EarlyStopping == codecs.StopWhenUnableToImprove,
	}
}
