package params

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

// DecodeModelDefaults reads generation_config.json. The file is rarely the
// user's own, so what cannot be honoured is named and does not fail the load.
func (s *Scope) DecodeModelDefaults(config v2.Parameters) (defaults Values, unsupported []string) {
	defaults = Values{}
	for _, arg := range ArgumentsOf(config, "generation_config.json") {
		p := s.Allowlist[arg.Name]
		if p == nil || arg.Value == nil {
			if !hasNoEffect(arg) {
				unsupported = append(unsupported, arg.Name)
			}
			continue
		}
		if ids, err := decodeTokenIDs(arg.Value); p.Name == "eos_token_id" && err == nil {
			// The model cannot produce an id outside its vocabulary, so nothing is lost.
			arg.Value = slices.DeleteFunc(ids, func(id int32) bool { return !s.inVocabulary(id) })
		}
		value, err := s.decodeValue(p, arg)
		if err != nil {
			unsupported = append(unsupported, arg.Name)
			continue
		}
		defaults[p.Name] = value
	}
	if ValueOf[int](defaults, "max_length") == placeholderMaxLength {
		delete(defaults, "max_length")
	}
	return defaults, unsupported
}

func hasNoEffect(arg Argument) bool {
	if strings.HasPrefix(arg.Name, "_") || slices.Contains(bookkeepingKeys, arg.Name) {
		return true
	}
	if neutral, ok := neutralValues[arg.Name]; ok {
		if number, err := DecodeNumber(arg.Value); err == nil {
			return number == neutral
		}
	}
	switch v := reflect.ValueOf(arg.Value); v.Kind() {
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

// DecodeSettings reads the user's own defaults, where a mistake fails the load.
func (s *Scope) DecodeSettings(settings v2.Parameters) (Values, error) {
	decoded, unknown, err := s.Decode(ArgumentsOf(settings, "the settings"))
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		for i, name := range unknown {
			unknown[i] = s.whyIgnored(name)
		}
		return nil, v2.Errorf(v2.Invalid, "%s", strings.Join(unknown, "; "))
	}
	return decoded, nil
}
