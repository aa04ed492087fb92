package tokenizer

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// configKeys is the table of tokenizer_config.json, and of special_tokens_map.json,
// which transformers lays over it. Any other key that ends in _token and holds a token names it.
var configKeys = keys.Table{
	Applied: slices.Concat(roleNames, []string{
		"tokenizer_class", "auto_map", "trust_remote_code",
		"model_max_length", "max_len", "truncation_side", "padding_side", "model_input_names", "split_special_tokens", "fix_mistral_regex",
		"clean_up_tokenization_spaces", "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
		"add_bos_token", "add_eos_token", "add_prefix_space", "trim_offsets", "legacy", "do_lower_case",
		"tokenize_chinese_chars", "strip_accents", "keep_accents", "split_by_punct", "extra_ids", "unk_id",
		"added_tokens_decoder", "additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens",
		"prefix_token", "middle_token", "suffix_token", "eot_token", "fill_token", "mask_token_sent", "offset",
		"chat_template", "language", "task", "predict_timestamps",
	}),
	Harmless: []string{
		// Every text is answered as if it were alone, so nothing is padded.
		"pad_to_multiple_of", "pad_token_type_id",
		// Copies of tokenizer.json's truncation, which no call reads.
		"max_length", "stride", "truncation_strategy",
		// Where the files were, and how they were loaded.
		"backend", "name_or_path", "is_local", "local_files_only", "files_loaded", "verbose", "processor_class", "device_map", "slow_tokenizer_class",
		"tokenizer_file", "vocab_file", "merges_file", "normalizer_file", "special_tokens_map_file", "_commit_hash", "tokenizer",
		// Kept on the tokenizer, and read by no step that is run here.
		"errors", "remove_space", "use_default_system_prompt", "return_token_type_ids", "grounded_generation_template", "tool_use_template",
		"response_template", "response_schema", "chat_control_tokens",
		// Version 5 reads none of these, which are common, and some of which look like slips.
		"do_basic_tokenize", "never_split", "sp_model_kwargs", "spaces_between_special_tokens", "from_slow", "use_fast",
		"add_special_tokens", "bos_token_id", "eos_token_id", "unk_token_id", "pad_token_id", "special_tokens",
	},
	Refused: map[string][]string{
		"sanitize_control_tokens": {"false"},
		// Each stands in for a file, or for a part of one.
		"fast_tokenizer_files": {"[]"}, "init_inputs": {"[]"}, "gguf_file": nil, "tokenizer_object": nil, "vocab": nil, "merges": nil,
		"post_processor": nil, "tokenizer_truncation": nil, "tokenizer_padding": nil,
		"_json_truncation": nil, "_json_padding": nil, "_spm_precompiled_charsmap": nil,
	},
}
