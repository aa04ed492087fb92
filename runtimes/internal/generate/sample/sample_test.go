package sample

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
)

// modes has one entry for each path through the sampler.
var modes = map[string]Options{
	"greedy":    {},
	"plain":     {Decoding: codecs.Decoding{DoSample: true, Temperature: 1}},
	"top_k":     {Decoding: codecs.Decoding{DoSample: true, Temperature: 0.7, TopK: 50, TopP: 0.9}},
	"top_p":     {Decoding: codecs.Decoding{DoSample: true, Temperature: 1, TopP: 0.9}},
	"min_p":     {Decoding: codecs.Decoding{DoSample: true, Temperature: 1, MinP: 0.05}},
	"typical_p": {Decoding: codecs.Decoding{DoSample: true, Temperature: 1, TypicalP: 0.9}},
	"penalties": {
		Decoding: codecs.Decoding{
			DoSample: true, Temperature: 1, TopK: 50, RepetitionPenalty: 1.2, FrequencyPenalty: 0.5, PresencePenalty: 0.5,
			NoRepeatNgramSize: 3, EOSTokenIDs: []int32{0},
		},
		MinNewTokens: 1000,
	},
}

// generate picks count tokens, each from the same logits.
func generate(t *testing.T, options Options, prompt []int32, logits []float32, count int) []int32 {
	t.Helper()
	s, scratch, tokens := New(options, prompt), new(Scratch), make([]int32, count)
	for i := range tokens {
		var err error
		tokens[i], err = s.Next(slices.Clone(logits), scratch)
		require.NoError(t, err)
	}
	return tokens
}

func TestRemoveInvalidLetsABrokenStepPick(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for want, logits := range [][]float32{{nan, -1, -inf}, {3, inf, nan}} {
		token, err := New(Options{Decoding: codecs.Decoding{RemoveInvalidValues: true}}, []int32{0}).Next(logits, &Scratch{})
		require.NoError(t, err)
		assert.EqualValues(t, want, token)
	}
}

// With no filter, two beams draw four of the five tokens, and the best of those wins.
func TestBeamsThatSampleDrawWithoutReplacement(t *testing.T) {
	const trials = 20000
	missed := 0
	for seed := range uint64(trials) {
		search := NewBeams(Options{Decoding: codecs.Decoding{DoSample: true, Temperature: 1, Seed: seed, NumBeams: 2}, MaxNewTokens: 1}, []int32{0})
		row := []float32{math.Ln2, 0, 0, 0, 0}
		_, err := search.Advance([][]float32{row, slices.Clone(row)}, false, &Scratch{})
		require.NoError(t, err)
		missed += oneIf(search.Results()[0].Tokens[0] != 0)
	}
	assert.InDelta(t, 4.0/6*3/5*2/4*1/3, float64(missed)/trials, 0.006)
}

func TestGreedyGivesTiesToTheLowestID(t *testing.T) {
	for first := range 20 {
		logits := make([]float32, 21)
		logits[first], logits[20] = 1, 1
		for _, options := range []Options{{}, {Decoding: codecs.Decoding{DoSample: true}}, {Decoding: codecs.Decoding{Temperature: 5, TopK: 9}}, {Decoding: codecs.Decoding{DoSample: true, Temperature: 1, TopP: 1e-9}}} {
			assert.Equal(t, []int32{int32(first)}, generate(t, options, nil, logits, 1))
		}
	}
}

func TestPenaltiesFollowTheSequence(t *testing.T) {
	logits := []float32{3, 2.25, 1.125, -1}
	for name, tc := range map[string]struct {
		options Options
		want    []int32
	}{
		"none":                         {Options{}, []int32{0, 0, 0, 0, 0}},
		"frequency grows with count":   {Options{Decoding: codecs.Decoding{FrequencyPenalty: 1}}, []int32{0, 1, 0, 1, 2}},
		"presence applies once":        {Options{Decoding: codecs.Decoding{PresencePenalty: 1}}, []int32{0, 1, 0, 0, 0}},
		"negative presence rewards":    {Options{Decoding: codecs.Decoding{PresencePenalty: -2, EOSTokenIDs: []int32{0}}, MinNewTokens: 1}, []int32{1, 1, 1, 1, 1}},
		"repetition counts the prompt": {Options{Decoding: codecs.Decoding{RepetitionPenalty: 4}}, []int32{1, 2, 0, 0, 0}},
		"presence does not":            {Options{Decoding: codecs.Decoding{RepetitionPenalty: 1.01, PresencePenalty: 2}}, []int32{0, 1, 2, 0, 0}},
		"no repeated pair":             {Options{Decoding: codecs.Decoding{NoRepeatNgramSize: 2}}, []int32{1, 0, 2, 0, 3}},
		"minimum length":               {Options{Decoding: codecs.Decoding{EOSTokenIDs: []int32{0, 1, 99, -1}}, MinNewTokens: 2}, []int32{2, 2, 0, 0, 0}},
	} {
		assert.Equal(t, tc.want, generate(t, tc.options, []int32{99, 0, 0}, logits, 5), name)
	}
}

func TestUnusableLogitsAreAnError(t *testing.T) {
	var scratch Scratch
	for name, options := range modes {
		for _, bad := range []float64{math.NaN(), math.Inf(1)} {
			for _, id := range []int{1, 7, 8, 1500, 2002} {
				logits := synthetic{2003, 8, 1, 1}.logits()
				logits[id] = float32(bad)
				_, err := New(options, []int32{7}).Next(logits, &scratch)
				require.ErrorIs(t, err, errNotFinite, name)
				assert.True(t, math.IsNaN(float64(LogSumExp(logits))))
			}
		}
		for _, size := range []int{0, 1, 2003} {
			_, err := New(options, []int32{7}).Next(slices.Repeat([]float32{negativeInfinity}, size), &scratch)
			require.ErrorIs(t, err, ErrNoToken, name)
		}
	}
	_, err := New(Options{Decoding: codecs.Decoding{NoRepeatNgramSize: 1}}, []int32{0, 1}).Next([]float32{1, 2}, &scratch)
	require.ErrorIs(t, err, ErrNoToken)
}

func TestDrawFollowsTheDistribution(t *testing.T) {
	const draws = 100_000
	probabilities := []float64{0.05, 0.4, 0.002, 0.248, 0.2, 0.1}
	logits := make([]float32, len(probabilities))
	for i, p := range probabilities {
		logits[i] = float32(2 * math.Log(p))
	}
	var scratch Scratch
	options := Options{Decoding: codecs.Decoding{DoSample: true, Temperature: 2}}
	one := New(options, nil)
	for name, sampler := range map[string]func(i uint64) *Sampler{
		"steps":   func(uint64) *Sampler { return one },
		"seeds":   func(i uint64) *Sampler { o := options; o.Seed = i; return New(o, nil) },
		"streams": func(i uint64) *Sampler { o := options; o.Stream = i; return New(o, nil) },
	} {
		// Counting pairs shows that neighbouring draws are independent too.
		var pairs [6][6]float64
		for i := uint64(0); i < 2*draws; i += 2 {
			a, _ := sampler(i).Next(logits, &scratch)
			b, _ := sampler(i+1).Next(logits, &scratch)
			pairs[a][b]++
		}
		var chiSquared float64
		for a, p := range probabilities {
			for b, q := range probabilities {
				expected := p * q * draws
				chiSquared += (pairs[a][b] - expected) * (pairs[a][b] - expected) / expected
			}
		}
		assert.Less(t, chiSquared, 66.6, "%s: the 0.999 quantile for 35 degrees of freedom", name)
	}
}

func TestDrawReachesALongTail(t *testing.T) {
	const tail, draws = 2000, 4000
	logits := make([]float32, tail+1)
	logits[0] = float32(math.Log(tail))
	inTail := slices.DeleteFunc(generate(t, modes["plain"], nil, logits, draws), func(id int32) bool { return id == 0 })
	assert.InDelta(t, draws/2, len(inTail), 4*math.Sqrt(draws/4))
}

func TestSeedAndStreamDecideTheText(t *testing.T) {
	text := func(seed, stream uint64) []int32 {
		return generate(t, Options{Decoding: codecs.Decoding{DoSample: true, Temperature: 1, Seed: seed}, Stream: stream}, nil, make([]float32, 100), 20)
	}
	assert.Equal(t, text(1, 2), text(1, 2))
	for _, other := range [][]int32{text(2, 2), text(1, 3), text(2, 1)} {
		assert.NotEqual(t, text(1, 2), other)
	}
}

func TestDrawSurvivesNoiseAndNeighbours(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var own, shared Scratch
	neighbour := New(modes["typical_p"], nil)
	for name, options := range modes {
		alone, batched := New(options, nil), New(options, nil)
		for step := range uint64(150) {
			logits := synthetic{5000, 4, step, 1}.logits()
			noisy := slices.Clone(logits)
			for i := range noisy {
				noisy[i] += float32(random.NormFloat64() * 1e-5)
			}
			_, err := neighbour.Next(slices.Clone(noisy), &shared)
			require.NoError(t, err)
			want, err := alone.Next(logits, &own)
			require.NoError(t, err)
			got, err := batched.Next(noisy, &shared)
			require.NoError(t, err)
			require.Equal(t, want, got, "%s, step %d", name, step)
		}
	}
}

func TestTiesAtAFilterEdge(t *testing.T) {
	kept := func(options Options) []int32 {
		options.DoSample, options.Temperature = true, 1
		return slices.Sorted(maps.Keys(distribution(t, New(options, nil), make([]float32, 4096), new(Scratch))))
	}
	assert.Len(t, kept(Options{Decoding: codecs.Decoding{TopK: 5}}), 4096)
	assert.Len(t, kept(Options{Decoding: codecs.Decoding{TypicalP: 0.1}}), 4096)
	assert.Equal(t, []int32{0, 1, 2, 3}, kept(Options{Decoding: codecs.Decoding{TopP: 1.0 / 1024}}))
}

func TestTopKAgreesWithSorting(t *testing.T) {
	var scratch Scratch
	for _, k := range []int{1, 2, 50, 128, 129, 1000, 4999} {
		for _, grain := range []uint64{1, 1 << 14} {
			shuffled := synthetic{5000, 8, uint64(k), grain}.logits()
			rising := slices.Sorted(slices.Values(shuffled))
			falling := slices.SortedFunc(slices.Values(shuffled), func(a, b float32) int { return cmp.Compare(b, a) })
			for _, logits := range [][]float32{shuffled, rising, falling} {
				got := distribution(t, New(Options{Decoding: codecs.Decoding{DoSample: true, Temperature: 1, TopK: k}}, nil), logits, &scratch)
				for id, logit := range logits {
					if _, kept := got[int32(id)]; kept != (logit >= falling[k-1]) {
						t.Fatalf("top_k %d: token %d, kept %t", k, id, kept)
					}
				}
			}
		}
	}
}

func TestAnyOptionsPickAnAllowedToken(t *testing.T) {
	var scratch Scratch
	special := []float32{0, float32(math.Copysign(0, -1)), negativeInfinity, math.MaxFloat32, -math.MaxFloat32}
	rapid.Check(t, func(t *rapid.T) {
		logits := rapid.SliceOfN(rapid.OneOf(rapid.Float32(), rapid.SampledFrom(special)), 1, 40).Draw(t, "logits")
		fraction := rapid.Float64Range(0, 1)
		options := Options{
			Decoding: codecs.Decoding{
				DoSample: true, Temperature: rapid.Float64Min(0).Draw(t, "temperature"), TopK: rapid.IntRange(0, 50).Draw(t, "top_k"),
				TopP: fraction.Draw(t, "top_p"), MinP: fraction.Draw(t, "min_p"), TypicalP: fraction.Draw(t, "typical_p"),
				RepetitionPenalty: rapid.Float64Min(0).Draw(t, "repetition_penalty"),
			},
		}
		token, err := New(options, []int32{0, 3}).Next(slices.Clone(logits), &scratch)
		if slices.Max(logits) == negativeInfinity {
			require.ErrorIs(t, err, ErrNoToken)
			return
		}
		require.NoError(t, err)
		require.NotEqual(t, negativeInfinity, logits[token])
	})
}

func TestDecayIsExp(t *testing.T) {
	var worst float64
	for gap := float32(0); gap < negligible-0.01; gap += 0.000731 {
		worst = max(worst, math.Abs(float64(decay(gap))/math.Exp(-float64(gap))-1))
	}
	assert.Less(t, worst, 3e-7)
	assert.Zero(t, decay(-negativeInfinity))
}

func TestNextDoesNotAllocate(t *testing.T) {
	original := synthetic{5000, 8, 1, 1}.logits()
	logits := make([]float32, len(original))
	var scratch Scratch
	for name, options := range modes {
		s := New(options, []int32{1, 2, 3})
		assert.Zero(t, testing.AllocsPerRun(1, func() {
			for range 100 {
				copy(logits, original)
				if _, err := s.Next(logits, &scratch); err != nil {
					t.Fatal(err)
				}
			}
		}), name)
	}
}

func BenchmarkNext(b *testing.B) {
	for shape, spread := range map[string]int{"flat": 1, "peaked": 16} {
		original := synthetic{151936, spread, 1, 1}.logits()
		logits := slices.Clone(original)
		for _, name := range slices.Sorted(maps.Keys(modes)) {
			b.Run(shape+"/"+name, func(b *testing.B) {
				s, scratch := New(modes[name], nil), new(Scratch)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := s.Next(logits, scratch); err != nil {
						b.Fatal(err)
					}
					for _, o := range s.history.seen {
						logits[o.id] = original[o.id]
					}
				}
			})
		}
	}
}

func TestForcedTokensNeedNotBeAllowed(t *testing.T) {
	sampler := New(Options{Decoding: codecs.Decoding{ForcedBOS: []int32{0}, ForcedEOS: []int32{3}}, Allowed: Set([]int32{1, 2}), MaxNewTokens: 3}, []int32{3})
	for _, want := range []int32{0, 2, 3} {
		token, err := sampler.Next([]float32{0, 1, 2, 3, 4}, &Scratch{})
		require.NoError(t, err)
		assert.Equal(t, want, token)
	}
}
