"""Writes the tiny checkpoints that have experts, as make_tiny.py does the others.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_mixtures.py [NAME...]
"""

import json
import shutil
import sys
from typing import Any

import make_tiny_recurrent
import torch
import transformers
from make_tiny import GEMMA4, LLAMA, PROMPTS, TINY, expectation, randomize, train_tokenizer

EXPERTS = {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 40}
QWEN35 = make_tiny_recurrent.QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 48}
QWEN35 |= {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
del QWEN35["intermediate_size"]

# name: (class, config, whether each expert has tensors of its own)
CHECKPOINTS: dict[str, tuple[str, dict[str, Any], bool]] = {
    "qwen3-moe": (
        "Qwen3MoeForCausalLM",
        LLAMA | EXPERTS | {"num_hidden_layers": 3, "mlp_only_layers": [1], "norm_topk_prob": True},
        True,
    ),
    "qwen3_5-moe": (
        "Qwen3_5MoeForConditionalGeneration",
        {"text_config": QWEN35, "vision_config": make_tiny_recurrent.VISION},
        False,
    ),
    "gemma4-moe": (
        "Gemma4ForCausalLM",
        GEMMA4
        | {"num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"], "num_kv_shared_layers": 0}
        | {"enable_moe_block": True, "num_experts": 5, "top_k_experts": 3, "moe_intermediate_size": 40}
        | {"hidden_size_per_layer_input": 0},
        False,
    ),
}


def soften_near_ties(model: torch.nn.Module) -> None:
    """Rounding may swap a token's last pick for the next best. As in a trained model, that must matter little.

    So the last pick has a small share, and a layer's experts have most of their weights in common.
    """
    for name, weight in model.state_dict().items():
        if ".experts." in name:
            weight.copy_(0.97 * weight[0] + 0.25 * torch.randn_like(weight) * weight.std())
        elif name.endswith(("mlp.gate.weight", "router.proj.weight")):
            weight *= 2
        elif name.endswith("router.scale"):
            weight.add_(1).mul_(len(weight) ** 0.5)
        elif name.endswith("router.per_expert_scale"):
            weight += 1


def make(name: str) -> None:
    class_name, options, is_split = CHECKPOINTS[name]
    folder, model_class = TINY / name, getattr(transformers, class_name)
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(bos_token_id=0, eos_token_id=1, **options))
    (make_tiny_recurrent.randomize if name.startswith("qwen3_5") else randomize)(model)
    soften_near_ties(model)
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=is_split)
    # Published files have the key's first name.
    config = folder / "config.json"
    config.write_text(config.read_text().replace("num_local_experts", "num_experts"))
    tokenizer = train_tokenizer()
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str())

    model = model_class.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    saved = transformers.AutoTokenizer.from_pretrained(folder)
    lines = [json.dumps(expectation(model, saved, prompt), separators=(",", ":")) for prompt in PROMPTS]
    (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CHECKPOINTS:
        make(chosen)
