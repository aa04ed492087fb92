"""Writes the tiny checkpoints whose layers have recurrent state, and what transformers makes of them.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_tiny_recurrent.py [NAME...]
"""

import json
import shutil
import sys
from typing import Any

import make_tiny
import safetensors.torch
import torch
import transformers

QWEN35: dict[str, Any] = make_tiny.LLAMA | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    "head_dim": 32,
    "rms_norm_eps": 1e-4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
    "bos_token_id": 0,
    "eos_token_id": 1,
}
VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 32}
VISION |= {"patch_size": 2, "num_position_embeddings": 4}

# name: (model type, class, config)
CHECKPOINTS: dict[str, tuple[str, Any, dict[str, Any]]] = {
    "lfm2": (
        "lfm2",
        transformers.AutoModelForCausalLM,
        make_tiny.LLAMA
        | {
            "num_hidden_layers": 3,
            "full_attn_idxs": [1],
            "intermediate_size": 60,
            "block_multiple_of": 16,
            "conv_bias": True,
            "bos_token_id": 0,
            "eos_token_id": 1,
            "pad_token_id": 1,
        },
    ),
    "qwen3_5": (
        "qwen3_5",
        transformers.AutoModelForImageTextToText,
        {"text_config": QWEN35 | {"tie_word_embeddings": True}, "vision_config": VISION, "tie_word_embeddings": True},
    ),
    # Its sizes fill no vector, and its last layer is recurrent.
    "qwen3_5_text": (
        "qwen3_5_text",
        transformers.AutoModelForCausalLM,
        QWEN35
        | {
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "head_dim": 16,
            "attention_bias": True,
            "linear_conv_kernel_dim": 3,
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 1,
            "linear_key_head_dim": 13,
            "linear_value_head_dim": 38,
            "rope_parameters": make_tiny.YARN_SCALING | {"rope_theta": 1e4, "partial_rotary_factor": 0.5},
        },
    ),
}


def randomize(model: torch.nn.Module) -> None:
    make_tiny.randomize(model)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            # Some heads remember for hundreds of tokens, and so across chunks.
            weight.data.add_(torch.linspace(-4.5, 0, len(weight)))
        elif ".linear_attn.in_proj" in name or ".linear_attn.out_proj" in name:
            # At full size, these layers multiply each other's rounding until it hides any fault.
            weight.data.mul_(0.5)
        elif name.endswith("norm.weight") and model.config.model_type != "lfm2" and "linear_attn" not in name:
            weight.data.sub_(1)  # These are stored less 1.


def save(name: str, model_type: str, auto_class: Any, options: dict[str, Any]) -> None:
    folder, tokenizer = make_tiny.TINY / name, make_tiny.train_tokenizer()
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.for_model(model_type, **options))
    randomize(model)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str())
    if "text_config" in options:
        # Qwen's files also have a head that drafts tokens, which transformers passes over.
        weights = folder / "model.safetensors"
        spare = {"mtp.norm.weight": torch.ones(32, dtype=torch.bfloat16)}
        safetensors.torch.save_file(safetensors.torch.load_file(weights) | spare, weights, {"format": "pt"})

    model = auto_class.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    expected = [make_tiny.expectation(model, tokenizer, prompt) for prompt in make_tiny.PROMPTS]
    lines = [json.dumps(one, separators=(",", ":")) for one in expected]
    (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CHECKPOINTS:
        save(chosen, *CHECKPOINTS[chosen])
