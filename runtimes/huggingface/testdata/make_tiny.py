"""Writes a tiny random checkpoint of each architecture, and what transformers makes of it.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_tiny.py [NAME...]

transformers 4 saves most folders, as it did most models. make_variants.py has some as the newest version saves them.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TINY = Path(__file__).parent / "tiny"
VOCABULARY = 320
NEW_TOKENS = 24

CORPUS = [
    "The old mill stood by the river , and the miller did n't mind the rain .",
    "Tell me a joke: why did the chicken cross the road ? To get to the other side !",
    "She sells sea shells on the sea shore , and the shells that she sells are the best .",
    "In the beginning there was nothing , then there were three things , and then the rest .",
]
# The last prompt is longer than one chunk of prefill, and than every sliding window.
PROMPTS = ["The old mill stood", "T", "Tell me a joke: naïve café ☕", " ".join(CORPUS * 2)]

LLAMA: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 1024,
}
GPT2: dict[str, Any] = {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 512}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN_SCALING = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LONGROPE = {"type": "longrope", "short_factor": [1.0, 1.5, 2.0, 3.0, 4.0, 6.0], "long_factor": [8.0] * 6}
GEMMA3 = LLAMA | {
    "head_dim": 32,
    "query_pre_attn_scalar": 20,
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
# The last two layers borrow the keys of the two before them, whose heads differ in number and in size.
GEMMA4 = LLAMA | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "intermediate_size": 32,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "global_head_dim": 32,
    "sliding_window": 8,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": VOCABULARY,
    "final_logit_softcapping": 6.0,
    "rms_norm_eps": 0.01,
    "pad_token_id": 1,
}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}

# name: (model type, config, stored type, largest shard)
CHECKPOINTS: dict[str, tuple[str, dict[str, Any], torch.dtype, str]] = {
    "gemma3": (
        "gemma3",
        {"text_config": GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4},
        torch.bfloat16,
        "1MB",
    ),
    # The prompts have the token that stands for audio.
    "gemma4": ("gemma4", {"text_config": GEMMA4, "audio_token_id": 70}, torch.bfloat16, "1MB"),
    "granite": (
        "granite",
        LLAMA
        | {
            "embedding_multiplier": 3.0,
            "attention_multiplier": 0.125,
            "residual_multiplier": 0.22,
            "logits_scaling": 0.75,
            "rms_norm_eps": 0.01,
        },
        torch.bfloat16,
        "1MB",
    ),
    "phi3": (
        "phi3",
        LLAMA
        | {
            "pad_token_id": 1,
            "num_key_value_heads": 2,
            "partial_rotary_factor": 0.75,
            "rope_scaling": LONGROPE,
            "original_max_position_embeddings": 1024,
            "max_position_embeddings": 4096,
            "sliding_window": 12,
        },
        torch.bfloat16,
        "1MB",
    ),
    "smollm3": ("smollm3", LLAMA | {"pad_token_id": 1, "no_rope_layer_interval": 2}, torch.bfloat16, "1MB"),
    "gpt2": ("gpt2", GPT2, torch.float32, "1MB"),
    "gpt2-layer-scaled": (
        "gpt2",
        GPT2 | {"scale_attn_by_inverse_layer_idx": True, "activation_function": "gelu", "n_inner": 48},
        torch.float16,
        "1MB",
    ),
    "llama": ("llama", LLAMA | {"tie_word_embeddings": True}, torch.bfloat16, "1MB"),
    "llama2-linear": (
        "llama",
        LLAMA
        | {
            "num_key_value_heads": 2,
            "rope_scaling": {"type": "linear", "factor": 4.0},
            "attention_bias": True,
            "mlp_bias": True,
        },
        torch.float16,
        "30KB",
    ),
    "llama3": (
        "llama",
        LLAMA | {"rope_theta": 500000.0, "rope_scaling": LLAMA3_SCALING, "max_position_embeddings": 131072},
        torch.bfloat16,
        "1MB",
    ),
    "mistral": ("mistral", LLAMA | {"sliding_window": 8}, torch.bfloat16, "1MB"),
    "qwen2": (
        "qwen2",
        LLAMA | {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1},
        torch.bfloat16,
        "1MB",
    ),
    "qwen3": (
        "qwen3",
        LLAMA | {"head_dim": 32, "tie_word_embeddings": True, "rope_scaling": YARN_SCALING},
        torch.bfloat16,
        "1MB",
    ),
}
SAVED_BY_NEWEST = {"gemma4", "phi3"}


def train_tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def randomize(model: torch.nn.Module) -> None:
    """Large weights, with no norm at 1 and no bias at 0, so that each one shows in the logits."""
    for name, weight in model.named_parameters():
        is_scale = weight.dim() == 1 and name.endswith("weight")
        torch.nn.init.normal_(weight, mean=1.0 if is_scale else 0.0, std=0.25)
    for name, scalar in model.named_buffers():
        if name.endswith("layer_scalar"):
            torch.nn.init.uniform_(scalar, 0.4, 1.2)
            # Gemma 4 leaves it to its gains to scale its scores and its branches. With gains near 1,
            # transformers itself magnifies any rounding past what the tests of narrow types allow.
            for key, gain in model.get_submodule(name.removesuffix(".layer_scalar")).named_parameters():
                gain.data /= 4 if "q_norm" in key else 2 if key.startswith("post_") else 1


def expectation(model: Any, tokenizer: Any, prompt: str) -> dict[str, Any]:
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=1,
    )
    tokens = output.sequences[0, ids.shape[1] :]
    logprobs = torch.cat(output.logits).log_softmax(-1).gather(1, tokens[:, None])
    return {
        "prompt": prompt,
        "prompt_ids": ids[0].tolist(),
        "logits": [round(value, 6) for value in output.logits[0][0].tolist()],
        "tokens": tokens.tolist(),
        "logprobs": [round(value, 6) for value in logprobs[:, 0].tolist()],
        "text": tokenizer.decode(output.sequences[0], skip_special_tokens=True)[len(prompt) :],
    }


def run_in(environment: str, step: Callable[..., None], *arguments: str) -> None:
    """Runs a function of the main script in another of the environments in .ci/requirements."""
    python = subprocess.check_output([Path(__file__).parents[3] / ".ci" / "python", environment], text=True).strip()
    script = Path(sys.argv[0]).resolve()
    subprocess.run(
        [python, "-c", f"import {script.stem}; {script.stem}.{step.__name__}(*{arguments})"],
        cwd=script.parent,
        check=True,
    )


def save_checkpoints(*names: str) -> None:
    tokenizer = train_tokenizer()
    for name in names:
        model_type, options, dtype, largest_shard = CHECKPOINTS[name]
        folder = TINY / name
        shutil.rmtree(folder, ignore_errors=True)
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(model_type, bos_token_id=0, eos_token_id=1, **options)
        model = transformers.AutoModelForCausalLM.from_config(config)
        randomize(model)
        model.to(dtype).save_pretrained(folder, max_shard_size=largest_shard)
        tokenizer.save_pretrained(folder)
        (folder / "special_tokens_map.json").unlink(missing_ok=True)
        (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str())


def main() -> None:
    names = sys.argv[1:] or list(CHECKPOINTS)
    save_checkpoints(*(name for name in names if name in SAVED_BY_NEWEST))
    if older := [name for name in names if name not in SAVED_BY_NEWEST]:
        run_in("transformers-4", save_checkpoints, *older)
    for name in names:
        folder = TINY / name
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )
        lines = [json.dumps(expectation(model, tokenizer, prompt), separators=(",", ":")) for prompt in PROMPTS]
        (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
