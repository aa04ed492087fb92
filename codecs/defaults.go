package codecs

import (
	"reflect"
	"slices"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// bookkeepingKeys of generation_config.json do not change the generated text.
var bookkeepingKeys = []string{
	"transformers_version", "pad_token_id", "bos_token_id", "decoder_start_token_id",
	"use_cache", "cache_implementation", "cache_config", "return_legacy_cache", "prefill_chunk_size",
	"compile_config", "disable_compile", "low_memory", "renormalize_logits",
	"output_attentions", "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate",
	"num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold", "assistant_early_exit",
	"assistant_lookbehind", "target_lookbehind", "is_assistant", "prompt_lookup_num_tokens", "max_matching_ngram_size",
}

// neutralValues turn off the options of transformers that are not parameters here.
var neutralValues = map[string]float64{
	"num_beam_groups": 1, "diversity_penalty": 0, "penalty_alpha": 0, "guidance_scale": 1,
	"epsilon_cutoff": 0, "eta_cutoff": 0, "encoder_repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0,
}

// placeholderMaxLength is transformers' own default, which older versions wrote
// into every configuration. It is not the model's choice.
const placeholderMaxLength = 20

// decodeModelDefaults reads generation_config.json. The file is rarely the
// user's own, so what cannot be honoured is named and does not fail the load.
func (s *scope) decodeModelDefaults(config v2.Parameters) (defaults values, unsupported []string) {
	defaults = values{}
	for _, arg := range argumentsOf(config, "generation_config.json") {
		p := s.allowlist[arg.name]
		if p == nil || arg.value == nil {
			if !hasNoEffect(arg) {
				unsupported = append(unsupported, arg.name)
			}
			continue
		}
		if ids, err := decodeTokenIDs(arg.value); p.name == "eos_token_id" && err == nil {
			// The model cannot produce an id outside its vocabulary, so nothing is lost.
			arg.value = slices.DeleteFunc(ids, func(id int32) bool { return !s.inVocabulary(id) })
		}
		value, err := s.decodeValue(p, arg)
		if err != nil {
			unsupported = append(unsupported, arg.name)
			continue
		}
		defaults[p.name] = value
	}
	if valueOf[int](defaults, "max_length") == placeholderMaxLength {
		delete(defaults, "max_length")
	}
	return defaults, unsupported
}

func hasNoEffect(arg argument) bool {
	if strings.HasPrefix(arg.name, "_") || slices.Contains(bookkeepingKeys, arg.name) {
		return true
	}
	if neutral, ok := neutralValues[arg.name]; ok {
		if number, err := decodeNumber(arg.value); err == nil {
			return number == neutral
		}
	}
	switch v := reflect.ValueOf(arg.value); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Bool:
		return !v.Bool()
	case reflect.Slice, reflect.Map:
		return v.Len() == 0
	default:
		return false
	}
}

// decodeSettings reads the user's own defaults, where a mistake fails the load.
func (s *scope) decodeSettings(settings v2.Parameters) (values, error) {
	decoded, unknown, err := s.decode(argumentsOf(settings, "the settings"))
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		return nil, v2.Errorf(v2.Invalid, "%s", strings.Join(convertAll(unknown, s.whyIgnored), "; "))
	}
	return decoded, nil
}
