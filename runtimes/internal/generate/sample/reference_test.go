package sample

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
)

// synthetic describes the logits of testdata/make_references.py.
type synthetic struct {
	Size, Spread int
	Seed, Grain  uint64
}

func (s synthetic) logits() []float32 {
	state, logits := s.Seed, make([]float32, s.Size)
	for i := range logits {
		var total uint64
		for range 4 {
			state = state*6364136223846793005 + 1442695040888963407
			total += state >> 46
		}
		logits[i] = float32((int(total/s.Grain*s.Grain)-1<<19)*s.Spread) / (1 << 19)
	}
	return logits
}

type reference struct {
	Options struct {
		Temperature              float64    `json:"temperature"`
		TopK                     int        `json:"top_k"`
		TopP                     float64    `json:"top_p"`
		MinP                     float64    `json:"min_p"`
		TypicalP                 float64    `json:"typical_p"`
		RepetitionPenalty        float64    `json:"repetition_penalty"`
		NoRepeatNgramSize        int        `json:"no_repeat_ngram_size"`
		MinNewTokens             int        `json:"min_new_tokens"`
		EOSTokenIDs              []int32    `json:"eos_token_id"`
		TopH                     float64    `json:"top_h"`
		EpsilonCutoff            float64    `json:"epsilon_cutoff"`
		EtaCutoff                float64    `json:"eta_cutoff"`
		EncoderRepetitionPenalty float64    `json:"encoder_repetition_penalty"`
		EncoderNoRepeatNgramSize int        `json:"encoder_no_repeat_ngram_size"`
		SequenceBias             []biasPair `json:"sequence_bias"`
		Decay                    [2]float64 `json:"exponential_decay_length_penalty"`
		RemoveInvalidValues      bool       `json:"remove_invalid_values"`
	}
	Logits            synthetic
	Prompt, Generated []int32
	LogSumExp         float64 `json:"log_sum_exp"`
	// Kept has one bit for each token.
	Kept          []byte
	Probabilities map[int32]float64
}

type biasPair codecs.SequenceBias

func (b *biasPair) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&b.Tokens, &b.Bias})
}

// distribution is what the sampler would draw from next.
func distribution(t *testing.T, s *Sampler, logits []float32, scratch *Scratch) map[int32]float64 {
	t.Helper()
	s.history.penalize(logits, &s.options)
	candidates, err := scratch.filter(logits, &s.options)
	require.NoError(t, err)
	var total float64
	for _, c := range candidates {
		total += math.Exp(-float64(c.gap))
	}
	probabilities := map[int32]float64{}
	for _, c := range candidates {
		probabilities[c.id] = math.Exp(-float64(c.gap)) / total
	}
	return probabilities
}

func TestMatchesTransformers(t *testing.T) {
	data, err := os.ReadFile("testdata/references.json")
	require.NoError(t, err)
	var references []reference
	require.NoError(t, json.Unmarshal(data, &references))
	require.NotEmpty(t, references)

	var scratch Scratch
	for i, ref := range references {
		t.Run(fmt.Sprint(i, ref.Options), func(t *testing.T) {
			o, logits := ref.Options, ref.Logits.logits()
			assert.InDelta(t, ref.LogSumExp, LogSumExp(logits), 2e-6)

			if o.Temperature == 0 {
				o.Temperature = 1
			}
			var biases []codecs.SequenceBias
			for _, pair := range o.SequenceBias {
				biases = append(biases, codecs.SequenceBias(pair))
			}
			s := New(Options{
				Decoding: codecs.Decoding{
					DoSample: true, Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP, TypicalP: o.TypicalP,
					RepetitionPenalty: o.RepetitionPenalty, NoRepeatNgramSize: o.NoRepeatNgramSize, EOSTokenIDs: o.EOSTokenIDs,
					TopH: o.TopH, EpsilonCutoff: o.EpsilonCutoff, EtaCutoff: o.EtaCutoff, EncoderRepetitionPenalty: o.EncoderRepetitionPenalty, EncoderNoRepeatNgramSize: o.EncoderNoRepeatNgramSize,
					SequenceBias: biases, DecayStart: int(o.Decay[0]), DecayFactor: o.Decay[1], RemoveInvalidValues: o.RemoveInvalidValues,
				},
				MinNewTokens: o.MinNewTokens, Source: ref.Prompt,
			}, ref.Prompt)
			for _, token := range ref.Generated {
				s.history.add(token)
			}
			got := distribution(t, s, logits, &scratch)
			for id := range int32(len(logits)) {
				_, kept := got[id]
				require.Equal(t, ref.Kept[id/8]>>(id%8)&1 == 1, kept, "token %d", id)
			}
			for id, want := range ref.Probabilities {
				assert.InEpsilon(t, want, got[id], 1e-5, "token %d", id)
			}
		})
	}
}
