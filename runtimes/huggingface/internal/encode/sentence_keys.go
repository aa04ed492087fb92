package encode

import "github.com/ortserve/ortserve/runtimes/internal/keys"

// moduleEntryKeys are those of each entry of modules.json.
var moduleEntryKeys = keys.Table{
	Applied: []string{"path", "type"},
	// Modules run in the order of the list, and kwargs only lets a Python caller's arguments through.
	Harmless: []string{"idx", "name", "kwargs"},
}

// sentenceConfigKeys are those of config_sentence_transformers.json.
var sentenceConfigKeys = keys.Table{
	Applied: []string{"model_type", "prompts", "default_prompt_name", "truncate_dim", "similarity_fn_name", "activation_fn"},
	Harmless: []string{
		// Versions of Python packages.
		"__version__", "requirements",
		// Precision is --dtype's to choose.
		"keep_in_fp32_modules",
	},
}

// transformerKeys are those of sentence_bert_config.json.
var transformerKeys = keys.Table{
	Applied: []string{
		"max_seq_length", "do_lower_case", "transformer_task", "modality_config", "module_output_name", "processing_kwargs",
		"processor_kwargs", "tokenizer_args", "model_kwargs", "model_args", "config_kwargs", "config_args",
	},
	Harmless: []string{
		// How and where Python runs the model.
		"backend", "cache_dir", "unpad_inputs",
		// encode and predict do not read them; only encode_query and encode_document do.
		"query_length", "document_length",
	},
	Refused: map[string][]string{"model_name_or_path": nil, "tokenizer_name_or_path": nil, "query_expansion": nil},
}

// These are for the objects within sentence_bert_config.json.
var (
	// loadingKwargs go to from_pretrained, of the model or of its config.
	loadingKwargs = keys.Table{Harmless: []string{
		// The library drops or overwrites them.
		"trust_remote_code", "subfolder", "token", "cache_dir", "revision", "local_files_only",
		// Precision and kernels are ours to choose, and no module reads the pooler.
		"dtype", "torch_dtype", "attn_implementation", "add_pooling_layer", "use_cache",
	}}
	tokenizerKwargs = loadingKwargs.With(keys.Table{Applied: []string{"model_max_length"}, Harmless: []string{"use_fast", "padding_side"}})
	// textKwargs go to each call of the tokenizer.
	textKwargs = keys.Table{
		Applied: []string{"max_length"},
		// Padding is masked, and only the last token's logits are read.
		Harmless: []string{"padding", "pad_to_multiple_of", "return_tensors", "logits_to_keep"},
		Refused:  map[string][]string{"truncation": {"true", `"longest_first"`}, "add_special_tokens": {"true"}, "padding_side": {`"right"`}},
	}
	// templateKwargs go to apply_chat_template.
	templateKwargs = keys.Table{
		Applied:  []string{"add_generation_prompt", "restore_suffix"},
		Harmless: []string{"padding", "return_tensors"},
		Refused: map[string][]string{
			"truncation": {"true", `"longest_first"`}, "continue_final_message": {"false"},
			"max_length": nil, "chat_template": nil, "tools": nil, "documents": nil, "messages": nil,
		},
	}
)

var poolingKeys = keys.Table{
	Applied: []string{
		"pooling_mode", "include_prompt", "pooling_mode_cls_token", "pooling_mode_max_tokens", "pooling_mode_mean_tokens",
		"pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken",
	},
	// The hidden states have their own width, whatever these say.
	Harmless: []string{"embedding_dimension", "word_embedding_dimension"},
}

// pooledVector is the one feature that the modules after the pooling may work on.
var pooledVector = []string{`"sentence_embedding"`}

var denseKeys = keys.Table{
	Applied: []string{"in_features", "out_features", "bias", "activation_function", "use_residual", "module_output_name"},
	// The saved weights replace them.
	Harmless: []string{"init_weight", "init_bias"},
	Refused:  map[string][]string{"module_input_name": pooledVector},
}

var normalizeKeys = keys.Table{Refused: map[string][]string{"module_input_name": pooledVector, "module_output_name": pooledVector}}

var logitScoreKeys = keys.Table{
	Applied: []string{"true_token_id", "false_token_id"},
	Refused: map[string][]string{"module_input_name": {`"causal_logits"`}},
}

var layerNormKeys = keys.Table{Applied: []string{"dimension"}}

// Dropout acts only in training.
var dropoutKeys = keys.Table{Harmless: []string{"dropout"}}
