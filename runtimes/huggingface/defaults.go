package huggingface

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	v2 "github.com/ortserve/ortserve/v2"
)

// generationKeys are those of transformers' GenerationConfig.
var generationKeys = keys.Table{
	Applied: []string{
		"max_length", "max_new_tokens", "min_length", "min_new_tokens", "max_time", "stop_strings",
		"do_sample", "num_return_sequences", "num_beams", "early_stopping", "length_penalty", "renormalize_logits",
		"temperature", "top_h", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff",
		"repetition_penalty", "encoder_repetition_penalty", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size",
		"sequence_bias", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "remove_invalid_values",
		"exponential_decay_length_penalty", "forced_bos_token_id", "forced_eos_token_id", "force_bos_token_to_be_generated",
		"bos_token_id", "eos_token_id", "decoder_start_token_id", "_from_model_config",
	},
	Harmless: []string{
		// Notes, and padding, which we have no need of.
		"transformers_version", "_commit_hash", "pad_token_id",
		// How PyTorch runs the model. Our cache is exact, whatever kind is named.
		"use_cache", "cache_implementation", "cache_config", "max_cache_len", "return_legacy_cache", "prefill_chunk_size",
		"compile_config", "disable_compile", "continuous_batching_config", "low_memory",
		// What generate returns beside the tokens.
		"output_attentions", "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate",
		// Speculation, which gives the same tokens sooner.
		"use_mtp", "speculation_type", "prompt_lookup_num_tokens", "max_matching_ngram_size",
		"num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold",
		"assistant_early_exit", "assistant_lookbehind", "target_lookbehind",
		// Only groups of beams read it.
		"diversity_penalty",
	},
	Refused: map[string][]string{
		"num_beam_groups": {"1"}, "penalty_alpha": {"0"}, "guidance_scale": {"1"}, "token_healing": {"false"}, "is_assistant": {"false"},
		"dola_layers": nil, "constraints": nil, "force_words_ids": nil, "watermarking_config": nil, "assistant_ensemble_weight": nil,
	},
}

func steersGeneration(key string) bool {
	return generationKeys.Has(key) && !slices.Contains(generationKeys.Harmless, key)
}

// generationFile is generation_config.json. As in transformers, config.json
// counts only if there is no such file.
func (s *source) generationFile() (values v2.Parameters, name string) {
	values, name = maps.Clone(s.generationConfig), generationConfigFile
	if s.generationConfig == nil {
		values, name = v2.Parameters{"_from_model_config": true}, configFile
		decoder, _ := firstSet(s.config, "decoder", "generator", "text_config").(map[string]any)
		for _, config := range []map[string]any{decoder, s.config} {
			for key, value := range config {
				if value != nil && (steersGeneration(key) || key == "transformers_version") {
					values[key] = value
				}
			}
		}
	}
	if values["_from_model_config"] == true && values["force_bos_token_to_be_generated"] == true {
		values["forced_bos_token_id"] = values["bos_token_id"]
	}
	// Before version 5, transformers wrote its own default into files.
	if version, _ := values["transformers_version"].(string); values["max_length"] == int64(20) && isBefore5(version) {
		delete(values, "max_length")
	}
	return values, name
}

func isBefore5(version string) bool {
	major, _, _ := strings.Cut(version, ".")
	return len(major) < 2 && major < "5"
}

func firstSet(values map[string]any, names ...string) any {
	for _, name := range names {
		if values[name] != nil {
			return values[name]
		}
	}
	return nil
}

// generationDefaults are the model's own, under a task's. It fails on one that
// cannot be applied, unless the settings turn it off.
func (s *source) generationDefaults(ofTask map[string]any) (v2.Parameters, error) {
	defaults, file := s.generationFile()
	maps.Copy(defaults, s.generationKwargs)
	maps.Copy(defaults, ofTask)
	for key := range generationKeys.Refused {
		if _, isOff := s.settings.generation[key]; isOff || isInert(key, defaults, s.settings.generation) {
			delete(defaults, key)
		}
	}
	// A file may also set our own parameters, which transformers has no word for.
	table := keys.Table{Harmless: slices.Collect(maps.Keys(codecs.ParameterSchemas()))}.With(generationKeys)
	if err := table.Check(defaults, keys.Transformers.At(defaults["transformers_version"])); err != nil {
		key, _, _ := strings.Cut(err.Error(), ":")
		if _, isRefused := table.Refused[key]; isRefused {
			err = fmt.Errorf("%w; to serve the model without it, set %s to null in parameters.extra.generation", err, key)
		}
		if ofTask[key] != nil {
			file = "task_specific_params of " + configFile
		} else if s.generationKwargs[key] != nil {
			file = "model_kwargs"
		}
		return nil, v2.Errorf(v2.Invalid, "%s: %w", file, err)
	}
	return defaults, nil
}

// isInert is true of a key that picks a kind of search, where transformers would pick another.
func isInert(key string, defaults, settings v2.Parameters) bool {
	all := maps.Clone(defaults)
	maps.Copy(all, settings)
	hasBeams := all["num_beams"] != nil && all["num_beams"] != int64(1)
	switch key {
	case "num_beam_groups":
		return !hasBeams
	case "dola_layers":
		return hasBeams
	case "penalty_alpha":
		return hasBeams || all["do_sample"] == true || all["top_k"] == int64(0) || all["top_k"] == int64(1)
	default:
		return false
	}
}

// startToken is what an encoder-decoder's output or an empty prompt is
// continued from, if anything. Where the defaults name none, transformers
// fails, and the model's other files are asked.
func (s *source) startToken(defaults v2.Parameters, hasEncoder bool) ([]int32, error) {
	names := []string{"bos_token_id"}
	if hasEncoder {
		names = []string{"decoder_start_token_id", "bos_token_id"}
	}
	value := firstSet(defaults, names...)
	if value == nil {
		value = firstSet(s.config, names...)
	}
	if ids := tokenIDsOf(value); len(ids) == 1 {
		return ids, nil
	}
	if id, found := s.tokenizer.BOS(); found && (value == nil || !hasEncoder) {
		return []int32{id}, nil
	}
	if hasEncoder {
		return nil, v2.Errorf(v2.Invalid, "%s: decoder_start_token_id must be one token id, not %.60v", generationConfigFile, value)
	}
	return nil, nil
}

// spareEOS is for the requests that need an end token, if the defaults have none.
func (s *source) spareEOS() []int32 {
	ids := tokenIDsOf(s.config["eos_token_id"])
	if id, found := s.tokenizer.EOS(); found && len(ids) == 0 {
		return []int32{id}
	}
	return ids
}

// tokenIDsOf reads an id or a list of them.
func tokenIDsOf(value any) (ids []int32) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if id, isInteger := item.(int64); isInteger {
			ids = append(ids, int32(id))
		}
	}
	return ids
}
