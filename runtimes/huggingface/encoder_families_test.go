package huggingface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func (s subject) sequences(lengths ...int) (batch []encoder.Sequence) {
	for _, length := range lengths {
		batch = append(batch, encoder.Sequence{IDs: s.tokens(length), Types: make([]int32, length)})
	}
	return batch
}

// The stored answers would not notice a part's loss if it made no difference to them.
func TestEachEncoderFamilysOwnPartShows(t *testing.T) {
	const local, global = "sliding_attention", "full_attention"
	theta := func(value float64) map[string]any { return map[string]any{"rope_theta": value} }
	edited := func(name, key string, value any) [2]folder {
		return [2]folder{tinyEncoder(name), tinyEncoder(name).edited(t, map[string]any{key: value})}
	}
	for part, pair := range map[string][2]folder{
		"biases by distance": {tinyEncoder("mpnet-states"), tinyEncoder("mpnet-states").scaled(t, "relative_attention_bias.weight", 0)},
		"a window's edge":    edited("modernbert-states", "local_attention", 12),
		"the local RoPE":     edited("modernbert-states", "rope_parameters", map[string]any{local: theta(160000)}),
		"the global RoPE":    edited("modernbert-states", "rope_parameters", map[string]any{global: theta(10000)}),
		"the head's mean":    edited("modernbert-sequence", "classifier_pooling", "cls"),
		"the keys' term":     edited("deberta-v2-states", "pos_att_type", "c2p"),
		"the queries' term":  edited("deberta-v2-states", "pos_att_type", "p2c"),
		"far buckets":        edited("deberta-v2-states", "max_relative_positions", 70),
		"RoPE":               edited("nomic_bert-states", "rope_parameters", theta(10000)),
	} {
		t.Run(part, func(t *testing.T) {
			var rows [2][][]float32
			for i, files := range pair {
				m := loadEncoder(t, runtimes.Spec{Files: files})
				var err error
				rows[i], err = m.Batcher.Run(t.Context(), newSubject(t, files).sequences(90))
				require.NoError(t, err)
				// A head without the mean gives a row for each token, of which it reads the first.
				rows[i][0] = rows[i][0][:len(rows[0][0])]
			}
			assert.Greater(t, relativeError(t, rows[0], rows[1]), 1e-3)
		})
	}
}

func TestAnEncodersRowsAreTheSameInAnyCompany(t *testing.T) {
	for _, name := range []string{
		"mpnet-states", "modernbert-states", "modernbert-sequence", "deberta-v2-states", "nomic_bert-states", "sentences-mean",
		"sentences-qwen3", "sentences-gemma3", "cross-encoder-gemma3", "llama-tokens",
	} {
		t.Run(name, func(t *testing.T) {
			m := loadEncoder(t, runtimes.Spec{Files: tinyEncoder(name)})
			batch := newSubject(t, tinyEncoder(name)).sequences(61, 70, 67, 80, 66, 75)
			together, err := m.Batcher.Run(t.Context(), batch)
			require.NoError(t, err)
			for i := range batch {
				alone, err := m.Batcher.Run(t.Context(), batch[i:i+1])
				require.NoError(t, err)
				require.Equal(t, alone[0], together[i])
			}
		})
	}
}

func TestEncoderOptionsThatWouldChangeAnswersAreRefused(t *testing.T) {
	for name, options := range map[string]map[string]any{
		"mpnet-states":      {"relative_attention_num_buckets": 16},
		"modernbert-states": {"classifier_pooling": "max", "head_dim": 7, "rope_theta": 500, "is_causal": true},
		"deberta-v2-states": {"conv_kernel_size": 3, "embedding_size": 8, "position_buckets": 200},
		"nomic_bert-states": {"rotary_emb_base": 10000, "prenorm": true, "moe_every_n_layers": 2, "auto_map": map[string]any{"AutoModel": "own.Model"}},
	} {
		for key, value := range options {
			_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: tinyEncoder(name).edited(t, map[string]any{key: value}), Device: "cpu"})
			assert.ErrorContains(t, err, key+": ", name)
		}
	}
}

func TestNomicsOwnKeysLoad(t *testing.T) {
	files := tinyEncoder("nomic_bert-states")
	m := loadEncoder(t, runtimes.Spec{Files: files.edited(t, map[string]any{
		"auto_map": map[string]any{"AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"},
		"n_embd":   16, "n_head": 2, "n_positions": 8192, "rotary_emb_base": 1000, "rotary_emb_fraction": 1.0, "rotary_scaling_factor": 2,
		"activation_function": "swiglu", "prenorm": false, "layer_norm_epsilon": 1e-12,
	})})
	files.encoderCases(t)[0].check(t, m)
}
