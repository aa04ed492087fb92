"""Draws a model's weights, and the form in which they are stored."""

import json
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
from draw import Draw
from transformers.pytorch_utils import Conv1D


def randomize(model: torch.nn.Module) -> None:
    """Gives every weight a part in the output. The library's own start has zero biases and flat attention."""
    for name, module in model.named_modules():
        for kind, weight in module.named_parameters(recurse=False):
            if kind == "bias":
                weight.normal_(0, 0.2)
            elif isinstance(module, torch.nn.Embedding):
                weight.normal_(0, 1 if "relative_attention" in name else 0.3)
            elif isinstance(module, torch.nn.Linear | Conv1D):
                inputs = weight.shape[0 if isinstance(module, Conv1D) else 1]
                # T5 does not scale its attention scores.
                weight.normal_(0, (0.3 if name.endswith("Attention.q") else 1.2) * inputs**-0.5)
            elif type(module).__name__.endswith(("Experts", "Router")):
                # Gemma's router also has gains, which make up for its scaling.
                deviation = 1.2 * weight.shape[-1] ** -0.5 if weight.dim() > 1 else 3 if kind == "scale" else 1
                weight.normal_(0, deviation)
            elif isinstance(module, torch.nn.Conv1d) or kind == "dt_bias":
                weight.normal_(0, 0.5)
            elif kind == "A_log":
                # Some heads remember a whole prompt.
                weight.uniform_(-5, 1)
            elif "Norm" in type(module).__name__:
                # With signs, or a tied head would only repeat the last token.
                weight.normal_(1, 0.2).mul_(torch.randn(weight.shape).sign())
    for name, scalar in model.named_buffers():
        if name.endswith("layer_scalar"):
            scalar.uniform_(0.4, 1.2)
            # Nor does Gemma 4 scale its scores.
            model.get_parameter(name.replace("layer_scalar", "self_attn.q_norm.weight")).div_(4)
    if hasattr(model, "final_logits_bias"):
        model.get_buffer("final_logits_bias").normal_(0, 0.2)


def model_for(draw: Draw, auto_class: Any, config: Any) -> Any:
    model = auto_class.from_config(config).eval()
    head = model.get_output_embeddings()
    # T5 1.1 and FLAN-T5 have a head of their own, and version 5 calls every T5 tied.
    if head is not None and draw.chance(0.05 if getattr(config, "scale_decoder_outputs", True) else 0.8):
        draw.note("weights", {"lm_head": "its own"})
        head.weight = torch.nn.Parameter(head.weight.clone())
    randomize(model)
    return model


def edit_json(path: Path, **changes: Any) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, indent=2))


def save(draw: Draw, folder: Path, model: Any, tokenizer: Any) -> None:
    dtype = draw.weighted({"float32": 6, "bfloat16": 3, "float16": 2})
    form = draw.weighted({"model.safetensors": 16, "shards": 3, "pytorch_model.bin": 1})
    draw.note("weights", {"dtype": dtype, "form": form})
    # transformers has names of its own for Nomic's weights and for experts, and may save either.
    is_renamed = model.config.model_type == "nomic_bert" or "_moe" in model.config.model_type
    names = draw.some(save_original_format=(0.4, [False])) if is_renamed else {}
    shard_size = "40KB" if form == "shards" else "1GB"
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size, **draw.note("weights", names))
    tokenizer.save_pretrained(folder)
    if form == "pytorch_model.bin":
        torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / form)
        (folder / "model.safetensors").unlink()
    if hasattr(model.config, "rope_parameters") and draw.chance(0.05):
        # Qwen's model cards tell users to add this by hand.
        original = model.config.max_position_embeddings // 4
        scaling = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": original}
        edit_json(folder / "config.json", **draw.note("config", {"rope_scaling": scaling}))
    if model.can_generate() and draw.chance(0.01):
        draw.note("weights", {"adapter_config": "LoRA"})
        lora = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
        peft.get_peft_model(model, lora).save_pretrained(folder)
