package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
)

// shortlistOf breaks ties at random, as a GPU may.
func shortlistOf(logits []float32, length int, random *rand.Rand) *Shortlist {
	ids := random.Perm(len(logits))
	slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	list := &Shortlist{Total: LogSumExp(logits), Vocabulary: len(logits)}
	for _, id := range ids[:length] {
		list.Tokens, list.Logits = append(list.Tokens, int32(id)), append(list.Logits, logits[id])
	}
	return list
}

// seldom leaves most options off, so that each is tried where a shortlist would otherwise do.
func seldom[T any](t *rapid.T, values ...T) (value T) {
	if rapid.IntRange(0, 7).Draw(t, "on") == 7 {
		return rapid.SampledFrom(values).Draw(t, "value")
	}
	return value
}

func drawOptions(t *rapid.T) Options {
	options := Options{MaxNewTokens: 20, MinNewTokens: seldom(t, 10), Source: []int32{3, 4, 5, 6, 7}, Allowed: seldom(t, []uint64{0xff00ff00ff, 1<<64 - 1})}
	options.BadNewWords, options.Constraint = seldom(t, [][]int32{{8}}), seldom[Constraint](t, fixedMask{[]uint64{0xf0f0f0f0f0f0}, true}, fixedMask{[]uint64{1 << 3}, true})
	options.Decoding = codecs.Decoding{
		DoSample: rapid.Bool().Draw(t, "samples"), Temperature: rapid.SampledFrom([]float64{0.5, 3}).Draw(t, "temperature"),
		TopK: rapid.SampledFrom([]int{5, 1, 15, 16, 0}).Draw(t, "top-k"), Seed: 5, EOSTokenIDs: []int32{1, 2},
		TopP: seldom(t, 0.6), MinP: seldom(t, 0.3), TypicalP: seldom(t, 0.5), TopH: seldom(t, 0.4), EpsilonCutoff: seldom(t, 0.1), EtaCutoff: seldom(t, 0.1),
		RepetitionPenalty: seldom(t, 1.5, 0.3), FrequencyPenalty: seldom(t, 1.0, -2), PresencePenalty: seldom(t, 1.0, -2),
		EncoderRepetitionPenalty: seldom(t, 0.5, 4), NoRepeatNgramSize: seldom(t, 1), EncoderNoRepeatNgramSize: seldom(t, 1),
		DecayFactor: seldom(t, 1.5), LogitBias: seldom(t, map[int32]float32{9: -3}, map[int32]float32{9: 5}),
		SequenceBias: seldom(t, []codecs.SequenceBias{{Tokens: []int32{9}, Bias: -3}}, []codecs.SequenceBias{{Tokens: []int32{9}, Bias: 5}}),
		BadWords:     seldom(t, [][]int32{{10}}), SuppressTokens: seldom(t, []int32{11, 12}), BeginSuppressTokens: seldom(t, []int32{13}),
		ForcedBOS: seldom(t, []int32{14}), ForcedEOS: seldom(t, []int32{1}), RemoveInvalidValues: seldom(t, true),
	}
	return options
}

func TestAShortlistGivesTheRowsOwnPickOrNone(t *testing.T) {
	var picked, declined int
	for range 4 {
		rapid.Check(t, func(t *rapid.T) {
			options, random := drawOptions(t), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "logits"), uint64(picked)))
			whole, short := New(options, []int32{3}), New(options, []int32{3})
			var scratch Scratch
			for range options.MaxNewTokens {
				logits := make([]float32, 70)
				for id := range logits {
					logits[id] = float32(math.Round(random.NormFloat64()*8) / 4) // Many tie.
				}
				list := shortlistOf(logits, 16, random)
				if top, enough := list.Top(10); enough {
					require.Equal(t, Top(logits, list.Total, 10), top)
				}
				want, err := whole.Next(slices.Clone(logits), &scratch)
				got, ok := short.NextAmong(list, &scratch)
				if err != nil {
					require.False(t, ok)
					return
				}
				if ok {
					picked++
					require.Equal(t, logits[got]-list.Total, list.Logprob(got))
				} else {
					declined++
					got, _ = short.Next(logits, &scratch)
				}
				require.Equal(t, want, got)
			}
		})
	}
	assert.Greater(t, picked, declined/4)
	assert.NotZero(t, declined)
}

func TestAShortlistOfABrokenRowIsNotUsed(t *testing.T) {
	nan := float32(math.NaN())
	for name, list := range map[string]Shortlist{
		"sound":             {[]float32{2, 1}, []int32{4, 5}, 3, 9},
		"a NaN in the row":  {[]float32{2, 1}, []int32{4, 5}, nan, 9},
		"no mass":           {[]float32{2, 1}, []int32{4, 5}, negativeInfinity, 9},
		"an unknown token":  {[]float32{2, 1}, []int32{4, 9}, 3, 9},
		"a tie at the edge": {[]float32{2, 2}, []int32{4, 5}, 3, 9},
	} {
		_, ok := New(Options{}, []int32{1}).NextAmong(&list, &Scratch{})
		assert.Equal(t, name == "sound", ok, name)
	}
}
