package resolve

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// lengthPairs are two ways to set one bound. The first beats the second.
var lengthPairs = [][2]string{{"max_new_tokens", "max_length"}, {"min_new_tokens", "min_length"}}

// overlay merges layers, each over those before it. A layer that sets a length
// in either way replaces the lower layers' length, and one that asks for beams
// alone turns their sampling off.
func overlay(layers ...params.Values) params.Values {
	merged := params.Values{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
		if params.ValueOf[int](layer, "num_beams") > 1 && !layer.Has("do_sample") {
			merged["do_sample"] = false
		}
		for _, pair := range lengthPairs {
			if layer.Has(pair[0]) {
				delete(merged, pair[1])
			} else if layer.Has(pair[1]) {
				delete(merged, pair[0])
			}
		}
	}
	return merged
}

func resolveOptions(requested, defaults params.Values, report *params.Report) (codecs.GenerateOptions, error) {
	v := overlay(defaults, requested)
	options := codecs.GenerateOptions{
		MaxNewTokens:    params.ValueOf[int](v, "max_new_tokens"),
		MaxLength:       params.ValueOf[int](v, "max_length"),
		LengthIsDefault: !requested.Has("max_new_tokens") && !requested.Has("max_length"),
		MinNewTokens:    params.ValueOf[int](v, "min_new_tokens"),
		MinLength:       params.ValueOf[int](v, "min_length"),

		Decoding:           resolveDecoding(requested, v, report),
		AllowedTokens:      params.ValueOf[[]int32](v, "allowed_token_ids"),
		BadTexts:           slices.Concat(params.ValueOf[[]string](v, "bad_words")),
		NumReturnSequences: params.ValueOf[int](v, "num_return_sequences"),

		Stop:        slices.Clone(params.ValueOf[[]string](v, "stop")),
		IncludeStop: params.ValueOf[bool](v, "include_stop_str_in_output"),

		Truncate:     params.ValueOf[bool](v, "truncate") || params.ValueOf[int](v, "truncate") > 0,
		TruncateTo:   params.ValueOf[int](v, "truncate"),
		TruncateSide: params.ValueOf[string](v, "truncation_direction"),

		ReturnFullText:            params.ValueOf[bool](v, "return_full_text"),
		CleanUpTokenizationSpaces: params.ValueOf[bool](v, "clean_up_tokenization_spaces"),
		KeepSpecialTokens:         v["skip_special_tokens"] == false,
		NoSpecialTokens:           v["add_special_tokens"] == false,
		Details:                   params.ValueOf[bool](v, "details"),

		CacheSalt:     params.ValueOf[string](v, "cache_salt"),
		TopTokens:     params.ValueOf[int](v, "top_n_tokens"),
		PromptDetails: params.ValueOf[bool](v, "decoder_input_details"),
	}
	options.MinimumIsDefault = options.MinNewTokens+options.MinLength > 0 && !requested.Has("min_new_tokens") && !requested.Has("min_length")
	if options.MinNewTokens > 0 && v["min_tokens"] == v["min_new_tokens"] {
		options.LateStops = slices.Clone(options.Stop)
	}
	options.Details = options.Details || options.PromptDetails || options.TopTokens > 0
	if v.Has("max_time") {
		options.MaxTime = max(time.Nanosecond, time.Duration(params.ValueOf[float64](v, "max_time")*float64(time.Second)))
	}
	if options.TopP == 0 { // In transformers this leaves the likeliest token.
		options.TopK, options.TopP = 1, 1
	}
	if err := resolveSearch(&options, requested, defaults, report); err != nil {
		return options, err
	}
	if err := resolveConstraint(&options, requested, v); err != nil {
		return options, err
	}
	err := reconcileLengths(&options, requested, report)
	return options, err
}

// resolveDecoding leaves beams to resolveSearch.
func resolveDecoding(requested, v params.Values, report *params.Report) codecs.Decoding {
	decay := params.ValueOf[params.Decay](v, "exponential_decay_length_penalty")
	return codecs.Decoding{
		DoSample:      resolveSampling(requested, v, report),
		Temperature:   params.ValueOf[float64](v, "temperature"),
		TopK:          max(0, params.ValueOf[int](v, "top_k")),
		TopP:          params.ValueOf[float64](v, "top_p"),
		MinP:          params.ValueOf[float64](v, "min_p"),
		TypicalP:      params.ValueOf[float64](v, "typical_p"),
		TopH:          params.ValueOf[float64](v, "top_h"),
		EpsilonCutoff: params.ValueOf[float64](v, "epsilon_cutoff"),
		EtaCutoff:     params.ValueOf[float64](v, "eta_cutoff"),
		Seed:          resolveSeed(v),

		RepetitionPenalty:        params.ValueOf[float64](v, "repetition_penalty"),
		FrequencyPenalty:         params.ValueOf[float64](v, "frequency_penalty"),
		PresencePenalty:          params.ValueOf[float64](v, "presence_penalty"),
		NoRepeatNgramSize:        params.ValueOf[int](v, "no_repeat_ngram_size"),
		BadWords:                 params.ValueOf[[][]int32](v, "bad_words_ids"),
		SuppressTokens:           params.ValueOf[[]int32](v, "suppress_tokens"),
		ForcedBOS:                params.ValueOf[[]int32](v, "forced_bos_token_id"),
		ForcedEOS:                params.ValueOf[[]int32](v, "forced_eos_token_id"),
		LogitBias:                params.ValueOf[map[int32]float32](v, "logit_bias"),
		EncoderRepetitionPenalty: params.ValueOf[float64](v, "encoder_repetition_penalty"),
		EncoderNoRepeatNgramSize: params.ValueOf[int](v, "encoder_no_repeat_ngram_size"),
		BeginSuppressTokens:      params.ValueOf[[]int32](v, "begin_suppress_tokens"),
		RemoveInvalidValues:      params.ValueOf[bool](v, "remove_invalid_values"),
		RenormalizeLogits:        params.ValueOf[bool](v, "renormalize_logits"),
		SequenceBias:             params.ValueOf[[]codecs.SequenceBias](v, "sequence_bias"),
		EOSTokenIDs:              resolveEndTokens(v),
		DecayStart:               decay.Start,
		DecayFactor:              decay.Factor,
	}
}

// resolveSampling decides between sampling and greedy decoding, and warns of
// requested parameters that the decision leaves unused.
func resolveSampling(requested, merged params.Values, report *params.Report) bool {
	var sent []string
	for _, p := range params.Table {
		if p.Samples && requested.Has(p.Name) {
			sent = append(sent, p.Name)
		}
	}
	wanted := params.ValueOf[bool](merged, "do_sample") || len(sent) > 0 && !requested.Has("do_sample")
	cause := "do_sample is false"
	if params.ValueOf[float64](merged, "temperature") == 0 {
		cause = "temperature is 0"
		sent = slices.DeleteFunc(sent, func(name string) bool { return name == "temperature" })
		if params.ValueOf[bool](requested, "do_sample") {
			sent = append(sent, "do_sample")
		}
	} else if wanted {
		return true
	}
	if len(sent) > 0 {
		report.Warn("%s had no effect: decoding is greedy because %s", strings.Join(sent, ", "), cause)
	}
	return false
}

// resolveSeed draws below 2^53, which even a JavaScript client can send back intact.
func resolveSeed(v params.Values) uint64 {
	if seed, ok := v["seed"].(uint64); ok {
		return seed
	}
	return rand.Uint64N(1 << 53)
}

func resolveEndTokens(v params.Values) []int32 {
	var ids []int32
	if !params.ValueOf[bool](v, "ignore_eos") {
		ids = params.ValueOf[[]int32](v, "eos_token_id")
	}
	return slices.Concat(ids, params.ValueOf[[]int32](v, "stop_token_ids"))
}

// reconcileLengths refuses a requested minimum above a requested maximum, and
// raises a default maximum to the minimum that was asked for.
func reconcileLengths(options *codecs.GenerateOptions, requested params.Values, report *params.Report) error {
	for _, pair := range lengthPairs {
		if requested.Has(pair[0]) && requested.Has(pair[1]) {
			report.Warn("%s had no effect: %s takes precedence", codecs.Field(pair[1]), codecs.Field(pair[0]))
		}
	}
	effective := overlay(requested)
	for _, pair := range [][2]string{{"min_new_tokens", "max_new_tokens"}, {"min_new_tokens", "max_length"}, {"min_length", "max_length"}} {
		if least, most := params.ValueOf[int](effective, pair[0]), params.ValueOf[int](effective, pair[1]); most > 0 && least > most {
			return codecs.Refuse(pair[0], "%d exceeds %s, which is %d", least, codecs.Field(pair[1]), most)
		}
	}
	if !options.LengthIsDefault {
		return nil
	}
	switch most := max(options.MaxNewTokens, options.MaxLength); {
	case most == 0 && options.MinNewTokens > codecs.DefaultNewTokens,
		most > 0 && params.ValueOf[int](effective, "min_new_tokens") > most:
		options.MaxNewTokens, options.MaxLength = options.MinNewTokens, 0
	case options.MaxLength > 0:
		options.MaxLength = max(options.MaxLength, params.ValueOf[int](effective, "min_length"))
	}
	return nil
}
