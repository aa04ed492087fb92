package lora

import "github.com/ortserve/ortserve/runtimes/internal/keys"

// configKeys are those of PEFT's LoraConfig.
var configKeys = keys.Table{
	Applied: []string{
		"peft_type", "peft_version", "task_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern",
		"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save",
		// Package models reads these.
		"base_model_name_or_path", "revision",
	},
	Harmless: []string{
		// They steer training, or the first values of weights that the file replaces.
		"inference_mode", "lora_dropout", "velora_config", "eva_config", "loftq_config", "corda_config", "astra_config", "lora_ga_config",
		// PEFT corrects it to suit each layer.
		"fan_in_fan_out",
		// They choose PyTorch's classes, or where it computes.
		"auto_mapping", "megatron_core", "runtime_config",
		// They act only with options or weights that are refused.
		"qalora_group_size", "ensure_weight_tying",
	},
	Refused: map[string][]string{
		// The others may change the base's weights each time that PEFT loads the adapter.
		"init_lora_weights":       {"true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`},
		"bias":                    {`"none"`},
		"lora_bias":               {"false"},
		"use_dora":                {"false"},
		"use_qalora":              {"false"},
		"megatron_config":         {"{}"},
		"layer_replication":       {"[]"},
		"target_parameters":       {"[]"},
		"trainable_token_indices": nil,
		"alora_invocation_tokens": nil,
		"arrow_config":            nil,
		"kasa_config":             nil,
		"monteclora_config":       nil,
		"use_bdlora":              nil,
	},
}
