package huggingface

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestConstraintsHoldOnEveryKindOfModel(t *testing.T) {
	const pattern = `(the|an) [a-e]{2,5}( \.)?`
	for _, files := range []folder{tiny("gpt2"), tiny("llama"), tiny("llama2-linear"), tiny("qwen2"), seq2seq("t5"), seq2seq("bart")} {
		t.Run(filepath.Base(string(files)), func(t *testing.T) {
			g := load(t, files)
			for name, parameters := range map[string]v2.Parameters{
				"greedy":   {"num_beams": 1},
				"sampling": {"temperature": 2.0, "n": 8, "num_beams": 1, "seed": 1},
				"beams":    {"num_beams": 3, "n": 2},
				"bans":     {"min_new_tokens": 20, "no_repeat_ngram_size": 1},
			} {
				parameters["regex"] = pattern
				generations, err := g.try(t.Context(), parameters, "the old mill", "a")
				require.NoError(t, err, name)
				for _, got := range generations {
					assert.Regexp(t, "^"+pattern+"$", got.Text, name)
					assert.Equal(t, codecs.FinishEOS, got.FinishReason, name)
				}
			}
		})
	}
}

func TestConstraintsSpellCharactersFromBytes(t *testing.T) {
	for _, name := range []string{"gpt2", "llama2-linear"} {
		g := load(t, tiny(name))
		for _, prompt := range []string{"", "a"} {
			got := g.one(t, v2.Parameters{"json_schema": `{"const": ["é 日👋\n"]}`, "max_new_tokens": 100}, prompt)
			assert.JSONEq(t, `["é 日👋\n"]`, got.Text, name)
			assert.Equal(t, " 👋", g.one(t, v2.Parameters{"choices": []any{" 👋"}}, prompt).Text, name)
		}
	}
}

func TestHowAConstrainedTextEnds(t *testing.T) {
	g := load(t, tiny("llama"))
	comma, _ := g.Tokenizer.TokenID(",")
	for _, c := range []struct {
		parameters v2.Parameters
		text       string
		reason     codecs.FinishReason
	}{
		{v2.Parameters{"max_new_tokens": 2}, "#@", codecs.FinishLength},
		{v2.Parameters{"stop": "@"}, "#@", codecs.FinishStop},
		{v2.Parameters{"eos_token_id": int(comma)}, "#@#@", codecs.FinishEOS},
	} {
		parameters := v2.Parameters{"regex": "#@#@"}
		maps.Copy(parameters, c.parameters)
		got := g.one(t, parameters, "a")
		assert.Equal(t, c.text, got.Text)
		assert.Equal(t, c.reason, got.FinishReason)
	}
}

func TestAConstraintThatCannotHoldIsTheCallersError(t *testing.T) {
	g := load(t, tiny("llama"))
	hash, _ := g.Tokenizer.TokenID("#")
	for want, parameters := range map[string]v2.Parameters{
		`json_schema: #/maxContains: the keyword "maxContains" is not enforced`: {"json_schema": map[string]any{"maxContains": 1}},
		"need an end token":        {"regex": "a", "eos_token_id": []any{}},
		"every token is ruled out": {"regex": "#", "suppress_tokens": int(hash)},
	} {
		_, err := g.try(t.Context(), parameters, "a")
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}
