"""Writes random LoRA adapters for the tiny checkpoints, and what PEFT makes of them.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_adapters.py [NAME...]
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

HERE = Path(__file__).parent
NEW_TOKENS = 24
PROMPTS = ["The old mill stood", "Tell me a joke: " + "why did the chicken cross the road ? " * 24]
TEXTS = ["the old mill stood by the river", "a joke"]

EVERY: dict[str, Any] = {"r": 3, "lora_alpha": 5, "target_modules": "all-linear"}
CAUSAL = EVERY | {"task_type": "CAUSAL_LM"}
# Each has its base, the type that it is stored in, and its options.
ADAPTERS: dict[str, tuple[str, torch.dtype, dict[str, Any]]] = {
    "llama": ("tiny/llama", torch.float32, CAUSAL),
    "llama-default": ("tiny/llama", torch.bfloat16, {"task_type": "CAUSAL_LM"}),
    "llama-patterns": (
        "tiny/llama",
        torch.float16,
        CAUSAL
        | {
            "target_modules": r"(?!.*gate).*\.(k|o|up|gate)_proj",
            "exclude_modules": ["layers.1.self_attn.o_proj"],
            "use_rslora": True,
            "rank_pattern": {"up_proj": 5},
            "alpha_pattern": {r"0\.self_attn\.k_proj": 1, "k_proj": 9},
        },
    ),
    "llama-one-layer": (
        "tiny/llama",
        torch.bfloat16,
        CAUSAL | {"target_modules": ["v_proj", "down_proj"], "layers_to_transform": [1], "layers_pattern": "layers"},
    ),
    "llama2-linear": ("tiny/llama2-linear", torch.bfloat16, CAUSAL),
    "qwen3": ("tiny/qwen3", torch.bfloat16, CAUSAL),
    "qwen3-moe": ("tiny/qwen3-moe", torch.bfloat16, CAUSAL | {"target_modules": r".*\.[qkvo]_proj"}),
    "qwen3_5-moe": (
        "tiny/qwen3_5-moe",
        torch.bfloat16,
        CAUSAL | {"target_modules": r".*\.([qkvo]_proj|in_proj_qkv|shared_expert\.\w+_proj|shared_expert_gate)"},
    ),
    "gpt2": ("tiny/gpt2", torch.bfloat16, CAUSAL | {"fan_in_fan_out": True}),
    "phi3": ("tiny/phi3", torch.bfloat16, CAUSAL),
    "gemma3": ("tiny/gemma3", torch.bfloat16, CAUSAL),
    "gemma4": ("tiny/gemma4", torch.bfloat16, CAUSAL),
    "granite": ("tiny/granite", torch.bfloat16, CAUSAL),
    "lfm2": ("tiny/lfm2", torch.bfloat16, CAUSAL),
    "qwen3_5_text": ("tiny/qwen3_5_text", torch.bfloat16, CAUSAL),
    "t5": ("seq2seq/t5", torch.bfloat16, EVERY | {"task_type": "SEQ_2_SEQ_LM"}),
    "bert-sequence": ("encoders/tiny/bert-sequence", torch.bfloat16, EVERY | {"task_type": "SEQ_CLS"}),
    "roberta-new-head": ("encoders/tiny/roberta-masks", torch.bfloat16, EVERY | {"task_type": "SEQ_CLS"}),
    "bert-states": ("encoders/tiny/bert-states", torch.bfloat16, EVERY | {"task_type": "FEATURE_EXTRACTION"}),
}
CLASSES: dict[str, Any] = {
    "CAUSAL_LM": transformers.AutoModelForCausalLM,
    "SEQ_2_SEQ_LM": transformers.AutoModelForSeq2SeqLM,
    "SEQ_CLS": transformers.AutoModelForSequenceClassification,
    "FEATURE_EXTRACTION": transformers.AutoModel,
}


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 6) for value in values.flatten().tolist()]


def generation(model: Any, tokenizer: Any, prompt: str) -> dict[str, Any]:
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    output = model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = output.sequences[0, -len(output.logits) :]
    logprobs = torch.cat(output.logits).log_softmax(-1).gather(1, tokens[:, None])
    return {"prompt": prompt, "tokens": tokens.tolist(), "logprobs": rounded(logprobs)}


def encoding(model: Any, tokenizer: Any, text: str) -> dict[str, Any]:
    return {"prompt": text, "logits": rounded(model(**tokenizer(text, return_tensors="pt"))[0])}


def make(name: str) -> None:
    base, dtype, options = ADAPTERS[name]
    folder, task = HERE / "adapters" / name, options["task_type"]
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)

    def load_base() -> Any:
        return CLASSES[task].from_pretrained(HERE / base, dtype=torch.float32, attn_implementation="eager")

    model = peft.get_peft_model(load_base(), peft.LoraConfig(**options))
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.2)
    model.peft_config["default"].base_model_name_or_path = base
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()
    weights = folder / "adapter_model.safetensors"
    safetensors.torch.save_file({k: v.to(dtype) for k, v in safetensors.torch.load_file(weights).items()}, weights)

    loaded = peft.PeftModel.from_pretrained(load_base(), folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(HERE / base)
    if task == "CAUSAL_LM":
        expected = [generation(loaded, tokenizer, prompt) for prompt in PROMPTS]
    else:
        expected = [(generation if task == "SEQ_2_SEQ_LM" else encoding)(loaded, tokenizer, text) for text in TEXTS]
    lines = [json.dumps(one, separators=(",", ":")) for one in expected]
    (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ADAPTERS:
        make(chosen)
