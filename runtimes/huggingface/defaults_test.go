package huggingface

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// withDefaults is an edited copy that has this generation_config.json, or none for nil.
func (f folder) withDefaults(t *testing.T, config, defaults map[string]any) folder {
	edited := f.edited(t, config)
	require.NoError(t, os.Remove(edited.path(source.GenerationConfigFile)))
	if defaults != nil {
		text, err := json.Marshal(defaults)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(edited.path(source.GenerationConfigFile), text, 0o644))
	}
	return edited
}

func TestDefaultsComeFromTheFilesThatTransformersReads(t *testing.T) {
	for _, files := range []folder{tiny("llama"), seq2seq("t5"), seq2seq("bart")} {
		for _, want := range files.searches(t, "files") {
			want.Parameters = v2.Parameters{"max_new_tokens": nil}
			want.check(t, load(t, files.withDefaults(t, want.Config, want.GenerationConfig)))
		}
	}
}

func TestADefaultThatCannotBeAppliedFailsTheLoadUntilItIsTurnedOff(t *testing.T) {
	for key, defaults := range map[string]map[string]any{
		"penalty_alpha":       {"penalty_alpha": 0.6},
		"num_beam_groups":     {"num_beam_groups": 2, "num_beams": 4},
		"prefix":              {"prefix": "Once"},
		"guidance_scale":      {"guidance_scale": 1.5},
		"watermarking_config": {"watermarking_config": map[string]any{"bias": 2}},
		"repetition_penalty":  {"repetition_penalty": -1},
		"sequence_bias":       {"sequence_bias": map[string]any{"(1, 2)": 3.0}},
	} {
		for _, files := range []folder{tiny("llama").withDefaults(t, nil, defaults), tiny("llama").withDefaults(t, defaults, nil)} {
			_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files})
			require.ErrorContains(t, err, key+": ")
			require.ErrorContains(t, err, "parameters.extra.generation")
			loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Extra: v2.Parameters{"generation": map[string]any{key: nil}}})
		}
	}
	_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: tiny("llama").withDefaults(t, nil, map[string]any{"max_new_token": 3})})
	assert.ErrorContains(t, err, "generation_config.json: max_new_token: no such key (did you mean max_new_tokens?)")
}

func TestEveryAppliedKeyIsAParameter(t *testing.T) {
	parameters := params.Schemas()
	var others []string
	for _, key := range arch.GenerationKeys.Applied {
		if parameters[key] == nil {
			others = append(others, key)
		}
	}
	assert.ElementsMatch(t, []string{"bos_token_id", "decoder_start_token_id", "force_bos_token_to_be_generated", "_from_model_config"}, others)
}

func TestAKeyThatFailsALoadFailsARequest(t *testing.T) {
	g := load(t, tiny("llama"))
	for key := range arch.GenerationKeys.Refused {
		_, err := g.try(t.Context(), v2.Parameters{key: 2}, "T")
		assert.ErrorContains(t, err, key+": 2 is not supported")
	}
}

func TestTheDefaultThatOlderVersionsWroteIsNoLength(t *testing.T) {
	g := load(t, tiny("llama").withDefaults(t, nil, map[string]any{"max_length": 20, "transformers_version": "4.26.0"}))
	assert.Equal(t, codecs.DefaultNewTokens, g.one(t, v2.Parameters{"max_new_tokens": nil}, "T").GeneratedTokens)
}

func TestAConstraintEndsThoughTheDefaultsHaveNoEndToken(t *testing.T) {
	g := load(t, tiny("llama").withDefaults(t, nil, map[string]any{"top_k": 5}))
	got := g.one(t, v2.Parameters{"max_new_tokens": nil, "regex": "a{200}"}, "T")
	assert.Equal(t, codecs.FinishEOS, got.FinishReason)
	assert.Greater(t, got.GeneratedTokens, codecs.DefaultNewTokens, "with no length set, it runs to the text's end")
}

func TestAnEncoderDecodersTokenIDsMayBeLeftToItsConfig(t *testing.T) {
	g := load(t, seq2seq("t5").withDefaults(t, nil, map[string]any{"sequence_bias": []any{[]any{[]int{0, 1}, 100}}}))
	got := g.one(t, nil, "T")
	assert.Equal(t, []int32{1}, tokenIDs(got))
	assert.Equal(t, codecs.FinishEOS, got.FinishReason)
}
