package huggingface

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func distinct(ids []int32) int { return len(slices.Compact(slices.Sorted(slices.Values(ids)))) }

func TestEachParameterTakesEffect(t *testing.T) {
	g := load(t, tiny("llama"))
	// Greedy, this prompt goes "ii,,,,i aiQ...": it repeats itself and has punctuation.
	greedy := tiny("llama").expected(t)[1]
	with := func(t *testing.T, parameters v2.Parameters) codecs.Generation {
		return g.one(t, parameters, greedy.Prompt)
	}
	sampled := func(t *testing.T, name string, value any) []int32 {
		return tokenIDs(with(t, v2.Parameters{"do_sample": true, "seed": 1, name: value}))
	}
	comma := int(greedy.Tokens[2])
	fewerRepeats := func(name string, value any) func(*testing.T) {
		return func(t *testing.T) {
			assert.Greater(t, distinct(tokenIDs(with(t, v2.Parameters{name: value}))), distinct(greedy.Tokens)+4)
		}
	}
	narrowsToGreedy := func(name string, value any) func(*testing.T) {
		return func(t *testing.T) { assert.Equal(t, greedy.Tokens, sampled(t, name, value)) }
	}
	endsAtTheComma := func(name string) func(*testing.T) {
		return func(t *testing.T) {
			got := with(t, v2.Parameters{name: []any{int64(1), int64(comma)}})
			assert.Equal(t, greedy.Tokens[:3], tokenIDs(got))
			assert.Equal(t, codecs.FinishEOS, got.FinishReason)
		}
	}

	effects := map[string]func(*testing.T){
		"max_new_tokens": func(t *testing.T) {
			got := with(t, v2.Parameters{"max_new_tokens": 5})
			assert.Equal(t, greedy.Tokens[:5], tokenIDs(got))
			assert.Equal(t, codecs.FinishLength, got.FinishReason)
		},
		"max_length": func(t *testing.T) {
			assert.Equal(t, greedy.Tokens[:7-len(greedy.PromptIDs)], tokenIDs(with(t, v2.Parameters{"max_new_tokens": nil, "max_length": 7})))
		},
		"min_new_tokens": func(t *testing.T) {
			assert.Greater(t, with(t, v2.Parameters{"eos_token_id": comma, "min_new_tokens": 3}).GeneratedTokens, 3)
			assert.Equal(t, 3, with(t, v2.Parameters{"eos_token_id": comma, "min_new_tokens": 2}).GeneratedTokens)
		},
		"min_length": func(t *testing.T) {
			assert.Greater(t, with(t, v2.Parameters{"eos_token_id": comma, "min_length": 5}).GeneratedTokens, 3)
			assert.Equal(t, 3, with(t, v2.Parameters{"eos_token_id": comma, "min_length": 4}).GeneratedTokens)
		},
		"max_time": func(t *testing.T) {
			got := with(t, v2.Parameters{"max_time": 1e-6})
			assert.Equal(t, greedy.Tokens[:1], tokenIDs(got))
			assert.Equal(t, codecs.FinishTime, got.FinishReason)
		},
		"return_full_text": func(t *testing.T) {
			assert.Equal(t, greedy.Prompt+greedy.Text, with(t, v2.Parameters{"return_full_text": nil}).Text)
		},
		"exclude_input_in_output": func(t *testing.T) {
			assert.Equal(t, greedy.Text, with(t, v2.Parameters{"return_full_text": nil, "exclude_input_in_output": true}).Text)
		},
		"clean_up_tokenization_spaces": func(t *testing.T) {
			require.Contains(t, greedy.Text, " ,")
			assert.Equal(t, strings.ReplaceAll(greedy.Text, " ,", ","), with(t, v2.Parameters{"clean_up_tokenization_spaces": true}).Text)
		},
		"details": func(t *testing.T) { assert.Empty(t, with(t, v2.Parameters{"details": false}).Tokens) },
		"do_sample": func(t *testing.T) {
			assert.NotEqual(t, greedy.Tokens, sampled(t, "do_sample", true))
			assert.Equal(t, greedy.Tokens, sampled(t, "do_sample", false))
		},
		"temperature": narrowsToGreedy("temperature", 0.001),
		"top_k":       narrowsToGreedy("top_k", 1),
		"top_p":       narrowsToGreedy("top_p", 0.001),
		"min_p":       narrowsToGreedy("min_p", 1.0),
		"typical_p": func(t *testing.T) {
			// Only the most typical token is left, so the seed stops mattering.
			other := tokenIDs(with(t, v2.Parameters{"seed": 2, "typical_p": 0.001}))
			assert.Equal(t, other, sampled(t, "typical_p", 0.001))
			assert.NotEqual(t, greedy.Tokens, other)
		},
		"seed": func(t *testing.T) {
			first := sampled(t, "seed", 5)
			assert.Equal(t, first, sampled(t, "seed", 5))
			assert.NotEqual(t, first, sampled(t, "seed", 6))
		},
		"num_return_sequences": func(t *testing.T) {
			all, err := g.try(t.Context(), v2.Parameters{"do_sample": true, "seed": 1, "num_return_sequences": 2}, "another", greedy.Prompt)
			require.NoError(t, err)
			require.Len(t, all, 4)
			assert.Equal(t, sampled(t, "seed", 1), tokenIDs(all[2]))
			assert.NotEqual(t, all[2].Text, all[3].Text)
		},
		"repetition_penalty": fewerRepeats("repetition_penalty", 5.0),
		"frequency_penalty":  fewerRepeats("frequency_penalty", 2.0),
		"presence_penalty":   fewerRepeats("presence_penalty", 2.0),
		"no_repeat_ngram_size": func(t *testing.T) {
			assert.Equal(t, 24, distinct(tokenIDs(with(t, v2.Parameters{"no_repeat_ngram_size": 1}))))
		},
		"eos_token_id":   endsAtTheComma("eos_token_id"),
		"stop_token_ids": endsAtTheComma("stop_token_ids"),
		"ignore_eos": func(t *testing.T) {
			assert.Equal(t, greedy.Tokens, tokenIDs(with(t, v2.Parameters{"eos_token_id": comma, "ignore_eos": true})))
		},
		"stop": func(t *testing.T) {
			got := with(t, v2.Parameters{"stop": []any{"never", ",i"}})
			assert.Equal(t, greedy.Text[:strings.Index(greedy.Text, ",i")+2], got.Text)
			assert.Equal(t, codecs.FinishStop, got.FinishReason)
			assert.Equal(t, 7, got.GeneratedTokens)
		},
		"include_stop_str_in_output": func(t *testing.T) {
			before, _, _ := strings.Cut(greedy.Text, ",i")
			assert.Equal(t, before, with(t, v2.Parameters{"stop": ",i", "include_stop_str_in_output": false}).Text)
		},
		"min_tokens": func(t *testing.T) {
			// Only vLLM's name holds off a stop. The commas are tokens 3 to 6.
			assert.Equal(t, 5, with(t, v2.Parameters{"stop": ",", "min_tokens": 4}).GeneratedTokens)
			assert.Equal(t, 3, with(t, v2.Parameters{"stop": ",", "min_new_tokens": 4}).GeneratedTokens)
		},
		"top_h":          narrowsToGreedy("top_h", 0.001),
		"epsilon_cutoff": narrowsToGreedy("epsilon_cutoff", 0.99),
		"eta_cutoff":     func(t *testing.T) { assert.NotEqual(t, sampled(t, "eta_cutoff", 0), sampled(t, "eta_cutoff", 0.99)) },
		"allowed_token_ids": func(t *testing.T) {
			assert.Subset(t, []int32{9, 70}, tokenIDs(with(t, v2.Parameters{"allowed_token_ids": "[9, 70]"})))
		},
		"bad_words": func(t *testing.T) {
			got := tokenIDs(with(t, v2.Parameters{"bad_words": []any{",,"}}))
			assert.Equal(t, tokenIDs(with(t, v2.Parameters{"bad_words_ids": fmt.Sprintf("[[%d, %[1]d]]", comma)})), got)
			assert.NotEqual(t, greedy.Tokens, got)
			// As in vLLM, a word that starts in the prompt may be finished.
			require.Equal(t, int32(comma), tokenIDs(g.one(t, nil, greedy.Prompt+"ii,"))[0])
			assert.Equal(t, int32(comma), tokenIDs(g.one(t, v2.Parameters{"bad_words": ",,"}, greedy.Prompt+"ii,"))[0])
		},
		"add_special_tokens": func(t *testing.T) {
			assert.Equal(t, len(greedy.PromptIDs)-1, with(t, v2.Parameters{"add_special_tokens": false}).PromptTokens)
		},
		"skip_special_tokens": func(t *testing.T) {
			starts := v2.Parameters{"allowed_token_ids": 0, "max_new_tokens": 2}
			assert.Empty(t, with(t, starts).Text)
			starts["skip_special_tokens"] = false
			assert.Equal(t, "<s><s>", with(t, starts).Text)
		},
		"truncation_side": func(t *testing.T) {
			assert.Equal(t, greedy.Tokens, tokenIDs(g.one(t, v2.Parameters{"truncate": 2, "truncation_side": "right"}, greedy.Prompt+"\nSomething else.")))
		},
		"truncate": func(t *testing.T) {
			// The start token and the end of the text are kept.
			assert.Equal(t, greedy.Tokens, tokenIDs(g.one(t, v2.Parameters{"truncate": 2}, "Something else.\n"+greedy.Prompt)))
			assert.Equal(t, g.Limits.MaxContext-24, g.one(t, v2.Parameters{"truncate": true}, strings.Repeat("x ", 2000)).PromptTokens)
		},
	}
	for name, effect := range effects {
		t.Run(name, effect)
	}
}

func TestLengthsThatCannotBeHadAreRefusedWithBothCounts(t *testing.T) {
	g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"max_context": "32"}})
	const prompt = "The old mill stood" // 9 tokens
	for want, parameters := range map[string]v2.Parameters{
		"9 tokens and max_new_tokens 24 exceed the context of 32": nil,
		"max_length: 33 exceeds the context of 32":                {"max_new_tokens": nil, "max_length": 33},
		"max_length: 9 counts the prompt, which has 9 tokens":     {"max_new_tokens": nil, "max_length": 9},
		"9 tokens and a minimum of 30 new ones":                   {"max_new_tokens": nil, "min_new_tokens": 30},
	} {
		_, err := g.try(t.Context(), parameters, prompt)
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
	_, err := g.try(t.Context(), v2.Parameters{"max_new_tokens": nil}, prompt, strings.Repeat(prompt, 4))
	require.ErrorContains(t, err, "text 1: the prompt's 33 tokens leave no room in the context of 32")

	assert.Equal(t, 23, g.one(t, v2.Parameters{"max_new_tokens": nil}, prompt).GeneratedTokens, "a default length yields")
}

func TestAPipelinesRefusalUsesTheCallersNames(t *testing.T) {
	g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"max_context": "32"}})
	hash, _ := g.Tokenizer.TokenID("#")
	for want, parameters := range map[string]v2.Parameters{
		`^text 1: .* and max_tokens 24 exceed .* lower max_tokens,`: {"max_tokens": 24},
		`^text 0: max_tokens: 32 exceeds`:                           {"max_tokens": 32, "truncate": true},
		`^guided_json: #/properties/json_schema/maxContains: `:      {"guided_json": `{"properties": {"json_schema": {"maxContains": 1}}}`},
		`guided_regex and choices .* set eos_token_ids$`:            {"guided_regex": "a", "eos_token_ids": []any{}},
		`relax no_repeat_ngram_size, min_tokens,`:                   {"regex": "#", "suppress_tokens": int(hash), "min_tokens": 1},
	} {
		parameters["max_new_tokens"] = nil
		_, err := g.try(t.Context(), parameters, "a", "The old mill stood")
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
}

func TestSettingsSetDefaultsThatARequestOverrides(t *testing.T) {
	extra := v2.Parameters{"generation": map[string]any{"max_new_tokens": int64(4)}, "strict_parameters": "True"}
	g := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama"), Extra: extra})
	assert.Equal(t, 4, g.one(t, v2.Parameters{"max_new_tokens": nil}, "T").GeneratedTokens)
	assert.Equal(t, 24, g.one(t, nil, "T").GeneratedTokens)
	_, err := g.try(t.Context(), v2.Parameters{"colour": "red"}, "T")
	assert.ErrorContains(t, err, "colour")
}

func TestStreamedPartsJoinToTheUnstreamedText(t *testing.T) {
	g := load(t, tiny("llama"))
	for seed := range 20 {
		parameters := v2.Parameters{
			"seed": seed, "do_sample": true, "max_new_tokens": 100, "stop": []any{"e s", "zz"}, "details": false,
			"include_stop_str_in_output": seed%2 == 0, "clean_up_tokenization_spaces": seed%3 == 0, "return_full_text": seed%5 == 0,
		}
		request := textRequest(parameters, "The")
		request.Outputs = []v2.RequestedOutput{{Name: "generated_text"}}
		var joined string
		require.NoError(t, g.InferStream(t.Context(), request, func(part *v2.InferResponse) error {
			pieces, err := part.Outputs[0].Strings()
			joined += pieces[0]
			return err
		}))
		assert.Equal(t, g.one(t, parameters, "The").Text, joined)
	}
}

func TestAnyEndTokenOfTheGenerationConfigEndsTheText(t *testing.T) {
	greedy := tiny("llama").expected(t)[1]
	for _, form := range []string{"%d", "[1, %d]", "[%d, 1]"} {
		files := tiny("llama").edited(t, nil)
		require.NoError(t, os.WriteFile(files.path("generation_config.json"), fmt.Appendf(nil, `{"eos_token_id": `+form+`}`, greedy.Tokens[2]), 0o644))
		g := load(t, files)
		got := g.one(t, nil, greedy.Prompt)
		assert.Equal(t, greedy.Tokens[:3], tokenIDs(got), form)
		assert.Equal(t, codecs.FinishEOS, got.FinishReason)
		assert.Equal(t, greedy.Tokens, tokenIDs(g.one(t, v2.Parameters{"ignore_eos_token": true}, greedy.Prompt)), form)
	}
}
