package codecs_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
)

// layers are JSON objects, each empty by default.
type layers struct{ model, settings, request string }

func (l layers) resolve(t *testing.T) (codecs.GenerateOptions, v2.Parameters) {
	t.Helper()
	config := resolve.Config{ModelDefaults: kwargs(t, cmp.Or(l.model, "{}")), Settings: kwargs(t, cmp.Or(l.settings, "{}"))}
	call, reply := accepted(t, config, promptWith(t, cmp.Or(l.request, "{}")))
	return call.Options, reply.Parameters
}

func TestPrecedence(t *testing.T) {
	o, _ := layers{
		model:    `{"top_k": 1, "top_p": 0.1, "temperature": 0.1}`,
		settings: `{"top_k": 2, "top_p": 0.2}`,
		request:  `{"top_k": 3, "top_p": null}`,
	}.resolve(t)
	assert.Equal(t, []any{3, 0.2, 0.1, 1.0}, []any{o.TopK, o.TopP, o.Temperature, o.TypicalP})
}

func TestRequestsDoNotShareState(t *testing.T) {
	var g scriptedGenerator
	model := g.model(t, resolve.Config{Settings: kwargs(t, `{"stop": ["a"], "eos_token_id": [1], "seed": 1}`)})
	options := func(parameters string) codecs.GenerateOptions {
		_, err := model.Infer(t.Context(), promptWith(t, parameters))
		require.NoError(t, err)
		return g.call.Options
	}
	first := options(`{"max_length": 9, "top_k": 3}`)
	first.Stop[0], first.EOSTokenIDs[0] = "changed", 7
	second := options(`{}`)
	assert.Equal(t, []any{0, 50, []string{"a"}, []int32{1}}, []any{second.MaxLength, second.TopK, second.Stop, second.EOSTokenIDs})
}

func TestLengths(t *testing.T) {
	type lengths struct {
		maxNew, maxLength, minNew, minLength int
		isDefault                            bool
	}
	for given, want := range map[layers]lengths{
		{}:                              {isDefault: true},
		{model: `{"max_length": 4096}`}: {maxLength: 4096, isDefault: true},
		{model: `{"max_new_tokens": 9}`, settings: `{"max_length": 20}`}:       {maxLength: 20, isDefault: true},
		{settings: `{"max_new_tokens": 9}`, request: `{"max_length": 50}`}:     {maxLength: 50},
		{request: `{"max_new_tokens": 9, "max_length": 5, "min_tokens": 7}`}:   {maxNew: 9, minNew: 7},
		{model: `{"min_new_tokens": 9}`, request: `{"min_length": 5}`}:         {minLength: 5, isDefault: true},
		{model: `{"min_new_tokens": 9}`, request: `{"max_new_tokens": 5}`}:     {maxNew: 5, minNew: 9},
		{request: `{"min_new_tokens": 200}`}:                                   {maxNew: 200, minNew: 200, isDefault: true},
		{settings: `{"max_new_tokens": 9}`, request: `{"min_new_tokens": 20}`}: {maxNew: 20, minNew: 20, isDefault: true},
		{settings: `{"max_length": 30}`, request: `{"min_length": 40}`}:        {maxLength: 40, minLength: 40, isDefault: true},
	} {
		o, _ := given.resolve(t)
		assert.Equal(t, want, lengths{o.MaxNewTokens, o.MaxLength, o.MinNewTokens, o.MinLength, o.LengthIsDefault}, "%+v", given)
	}
	_, parameters := layers{request: `{"max_new_tokens": 9, "max_length": 5}`}.resolve(t)
	assert.Equal(t, v2.Parameters{"warnings": "max_length had no effect: max_new_tokens takes precedence"}, parameters)
	_, parameters = layers{request: `{"min_length": 300}`}.resolve(t)
	assert.Empty(t, parameters, "the model raises a default maximum once it has counted the prompt")
	assert.Equal(t, "min_new_tokens: 9 exceeds max_new_tokens, which is 5",
		refusal(t, resolve.Config{}, promptWith(t, `{"min_new_tokens": 9, "max_new_tokens": 5}`)))
}

func TestSamplingSwitch(t *testing.T) {
	for _, tc := range []struct {
		layers
		samples bool
		warning any
	}{
		{layers{request: `{"temperature": 1}`}, true, nil},
		{layers{request: `{"top_p": 0.5}`, settings: `{"do_sample": false}`}, true, nil},
		{layers{model: `{"do_sample": true}`}, true, nil},
		{layers{model: `{"temperature": 0.6}`, settings: `{"top_p": 0.5}`}, false, nil},
		{layers{request: `{"repetition_penalty": 1.2, "seed": 1}`}, false, nil},
		{layers{model: `{"do_sample": true, "top_k": 3}`, request: `{"do_sample": false}`}, false, nil},
		{layers{model: `{"do_sample": true}`, request: `{"temperature": 0}`}, false, nil},
		{layers{request: `{"do_sample": false, "top_k": 3, "temperature": 2}`}, false, "temperature, top_k had no effect: decoding is greedy because do_sample is false"},
		{layers{request: `{"do_sample": true, "temperature": 0}`}, false, "do_sample had no effect: decoding is greedy because temperature is 0"},
		{layers{request: `{"top_p": 0.5}`, settings: `{"temperature": 0}`}, false, "top_p had no effect: decoding is greedy because temperature is 0"},
	} {
		options, parameters := tc.resolve(t)
		assert.Equal(t, tc.samples, options.DoSample, "%+v", tc.layers)
		assert.Equal(t, tc.warning, parameters["warnings"], "%+v", tc.layers)
	}
}

func TestSeveralSequencesNeedSampling(t *testing.T) {
	assert.Contains(t, refusal(t, resolve.Config{}, promptWith(t, `{"n": 2}`)), "n: 2 needs sampling")
	options, _ := layers{settings: `{"do_sample": true, "n": 3}`, request: `{"temperature": 0}`}.resolve(t)
	assert.Equal(t, 1, options.NumReturnSequences)
	options, _ = layers{request: `{"n": 2, "temperature": 0}`}.resolve(t)
	assert.Equal(t, []any{2, false}, []any{options.NumReturnSequences, options.DoSample})
}

func TestReportIsBounded(t *testing.T) {
	req := promptWith(t, `{}`)
	for i := range 1000 {
		req.Parameters[fmt.Sprint(i, strings.Repeat("é", 1000))] = true
	}
	_, reply := accepted(t, resolve.Config{}, req)
	assert.Less(t, len(reply.Parameters["ignored_parameters"].(string)), 5000)
	assert.Contains(t, reply.Parameters["warnings"], "and 968 more unknown parameters")
}

func TestBadSettingsFailByName(t *testing.T) {
	for settings, want := range map[string]string{
		`{"max_new_token": 5}`:                   `unknown parameter "max_new_token" (did you mean max_new_tokens?)`,
		`{"top_p": 5}`:                           "top_p: must be a number from 0 to 1, not 5",
		`{"max_tokens": 5, "max_new_tokens": 6}`: "max_new_tokens is set twice",
		`{"max_tokens": 5, "min_tokens": 6}`:     "min_new_tokens: 6 exceeds max_new_tokens",
		`{"n": 2, "temperature": 0.5}`:           "num_return_sequences: 2 needs sampling",
	} {
		_, err := resolve.Generation(nil, resolve.Config{Task: codecs.TaskTextGeneration, Settings: kwargs(t, settings)})
		require.ErrorContains(t, err, "parameters.extra.generation: "+want)
	}
}

func TestAModelsDefaultsAreReadAsTransformersReadsThem(t *testing.T) {
	config := resolve.Config{VocabSize: 100, ModelDefaults: kwargs(t, `{
		"_from_model_config": true, "transformers_version": "4.42.3", "bos_token_id": 1, "pad_token_id": -1, "use_cache": true,
		"num_beams": 1, "eta_cutoff": 0.0, "bad_words_ids": null, "begin_suppress_tokens": [], "token_healing": false, "min_p": null,
		"eos_token_id": [2, 50256, 7], "stop_strings": ["x"], "num_beam_groups": 2, "top_p": 7, "decoder_start_token_id": 0}`)}
	call, _ := accepted(t, config, promptWith(t, `{}`))
	assert.Equal(t, []any{[]int32{2, 7}, []string{"x"}, 1.0}, []any{call.Options.EOSTokenIDs, call.Options.Stop, call.Options.TopP})

	call, _ = accepted(t, resolve.Config{ModelDefaults: v2.Parameters{"eos_token_id": []int32{4}}}, promptWith(t, `{}`))
	assert.Equal(t, []int32{4}, call.Options.EOSTokenIDs)
}

func TestGenerationLimitsCanBeSet(t *testing.T) {
	config := resolve.Config{Limits: codecs.Limits{MaxTexts: 1, MaxReturnSequences: 20, MaxStopStrings: 1}}
	call, _ := accepted(t, config, promptWith(t, `{"n": 20, "do_sample": true}`))
	assert.Equal(t, 20, call.Options.NumReturnSequences)
	assert.Contains(t, refusal(t, config, promptWith(t, `{"stop": ["a", "b"]}`)), "limit of 1 (--max-stop-strings)")
	for _, input := range []v2.Tensor{textInput("a", "b", "c"), labelled(textInput("a", `["b", "c"]`), "hg_json")} {
		assert.Contains(t, refusal(t, config, &v2.InferRequest{Inputs: []v2.Tensor{input}}), "2 texts, which exceeds the limit of 1 (--max-texts)")
	}
}
