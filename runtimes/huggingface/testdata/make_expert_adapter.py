"""Writes a LoRA adapter with a module for each expert, as PEFT did with transformers 4, and what it stands for.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_expert_adapter.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import peft
import safetensors.torch
import torch
import transformers
from make_adapters import HERE, PROMPTS, generation

BASE = "tiny/qwen3-moe"
RANK, ALPHA = 2, 3
TARGETS = r".*layers\.0\.mlp\.experts\.\d+\.(gate|up|down)_proj"


def main() -> None:
    torch.manual_seed(0)
    folder = HERE / "adapters" / "qwen3-moe-experts"
    weights = safetensors.torch.load_file(HERE / BASE / "model.safetensors")
    updates: dict[str, torch.Tensor] = {}
    for name in sorted(name for name in weights if "layers.0.mlp.experts." in name):
        outputs, inputs = weights[name].shape
        down, up = (0.2 * torch.randn(RANK, inputs)).bfloat16(), (0.2 * torch.randn(outputs, RANK)).bfloat16()
        module = "base_model.model." + name.removesuffix(".weight")
        updates |= {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}
        weights[name] = weights[name].float() + ALPHA / RANK * up.float() @ down.float()
    config = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=TARGETS, base_model_name_or_path=BASE)
    config.save_pretrained(str(folder))
    safetensors.torch.save_file(updates, folder / "adapter_model.safetensors")

    with tempfile.TemporaryDirectory() as merged:
        shutil.copytree(HERE / BASE, merged, dirs_exist_ok=True)
        safetensors.torch.save_file(weights, Path(merged, "model.safetensors"))
        model = transformers.AutoModelForCausalLM.from_pretrained(merged, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(merged)
        expected = [generation(model, tokenizer, prompt) for prompt in PROMPTS]
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
