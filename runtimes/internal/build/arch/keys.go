package arch

import (
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// commonKeys are those that transformers reads from any config.json. Each
// family's file adds its own.
var commonKeys = keys.Table{
	Applied: []string{
		"model_type", "architectures", "transformers_version", "vocab_size", "tie_word_embeddings", "auto_map", "quantization_config",
		// Package huggingface reads these.
		"dtype", "torch_dtype", "transformers_weights", "bos_token_id", "eos_token_id", "pad_token_id",
		// Package tokenizer reads these.
		"tokenizer_class", "model_name",
	},
	Harmless: []string{
		// They steer training, or the first values of weights that a checkpoint replaces.
		"attention_dropout", "classifier_dropout", "gradient_checkpointing", "hidden_dropout", "init_std",
		"initializer_factor", "initializer_range",
		// They choose how PyTorch computes the same values, or what else it returns.
		"_attn_implementation", "_attn_implementation_internal", "_experts_implementation", "_experts_implementation_internal",
		"attn_implementation", "experts_implementation", "chunk_size_feed_forward", "distributed_config", "fusion_config",
		"output_attentions", "output_hidden_states", "return_dict", "use_cache",
		// They record where the model came from.
		"_commit_hash", "_name_or_path", "name_or_path",
		// It decides only whether to warn of padding.
		"sep_token_id",
		// They size caches of kinds that are refused below.
		"mlp_layer_types", "mtp_layer_types", "number_of_conv_states",
		// Earlier releases wrote them. Today's reads none, but keeps them when it saves a model again.
		"cross_attention_hidden_size", "eos_token_ids", "finetuning_task", "max_sequence_length", "output_past",
		"tf_legacy_loss", "tie_encoder_decoder", "torchscript", "use_bfloat16",
		// Notes that other tools leave.
		"is_llama_config", "transformers.js_config", "unsloth_fixed", "unsloth_version",
		// Other tokens' ids, which no family reads, and which look like slips.
		"boi_token_id", "bot_token_id", "eod_token_id", "eoi_token_id", "eom_token_id", "eop_token_id", "eot_token_id", "sos_token_id",
	},
	Refused: map[string][]string{
		"add_cross_attention": {"false"},
		"configuration_files": {"[]"},
		"is_causal":           nil,
		"per_layer_config":    {"{}"},
		// transformers' cache obeys these even where the model's attention does not.
		"attention_chunk_size": nil,
		"kv_sharing_modes":     nil,
		"layer_types":          nil,
		"sliding_window":       nil,
		// A model that has one of these was trained with other arithmetic than its model_type's.
		"alibi":                       {"false"},
		"attention_multiplier":        nil,
		"attn_logit_softcapping":      nil,
		"clip_qkv":                    nil,
		"dual_chunk_attention_config": nil,
		"embedding_multiplier":        {"1"},
		"final_logit_softcapping":     nil,
		"logit_scale":                 {"1"},
		"logits_scaling":              {"1"},
		"num_experts":                 {"0"},
		"num_local_experts":           {"0"},
		"partial_rotary_factor":       {"1"},
		"pruned_heads":                {"{}"},
		"residual_multiplier":         {"1"},
		"rope_interleaved":            {"false"},
		"use_bidirectional_attention": {"false"},
		"use_mrope":                   {"false"},
	},
}

// Package huggingface reads the keys of a model's task. Those of other tasks have no effect.
var (
	labelKeys = []string{"id2label", "label2id", "num_labels", "problem_type"}
	// generationKeys stand in for a missing generation_config.json. A model's
	// settings can turn off those that are refused, so they pass here.
	generationKeys = keys.Table{
		Applied:  slices.AppendSeq(append([]string{"prefix", "task_specific_params"}, GenerationKeys.Applied...), maps.Keys(GenerationKeys.Refused)),
		Harmless: GenerationKeys.Harmless,
	}
)

var (
	// The families that generate set is_decoder themselves, or never read it.
	generatorKeys = generationKeys.With(commonKeys).With(keys.Table{Harmless: append([]string{"is_decoder"}, labelKeys...)})
	decoderKeys   = generatorKeys.With(keys.Table{Refused: map[string][]string{"is_causal": {"true"}, "is_encoder_decoder": {"false"}}})
	seq2seqKeys   = generatorKeys.With(keys.Table{Refused: map[string][]string{"is_encoder_decoder": {"true"}}})

	// classifierKeys are added for a model that may have a head of labels.
	classifierKeys = keys.Table{
		Applied:  append([]string{"sentence_transformers", "sbert_ce_default_activation_function"}, labelKeys...),
		Harmless: slices.DeleteFunc(slices.Concat(generationKeys.Applied, generationKeys.Harmless), commonKeys.Has),
	}
	encoderKeys = commonKeys.With(classifierKeys).With(keys.Table{
		Refused: map[string][]string{"is_causal": {"false"}, "is_decoder": {"false"}, "is_encoder_decoder": {"false"}},
	})
)
