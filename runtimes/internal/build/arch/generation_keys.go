package arch

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// GenerationKeys are those of transformers' GenerationConfig.
var GenerationKeys = keys.Table{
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

// SteersGeneration reports whether key can change what is generated.
func SteersGeneration(key string) bool {
	return GenerationKeys.Has(key) && !slices.Contains(GenerationKeys.Harmless, key)
}
