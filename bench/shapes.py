"""Checkpoints with random weights in the shapes of published models, for benchmarks of speed."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peer_files
import torch
import transformers
from harness import SMOL


@dataclass(frozen=True)
class Shape:
    name: str
    model_type: str
    config: dict[str, Any]
    gguf_flags: tuple[str, ...] = ()


def decoder(hidden: int, inner: int, layers: int, heads: int, kv_heads: int, vocabulary: int) -> dict[str, Any]:
    sizes = {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": vocabulary}
    rest = {"max_position_embeddings": 32768, "tie_word_embeddings": True, "bos_token_id": 1, "eos_token_id": 2}
    return sizes | {"num_attention_heads": heads, "num_key_value_heads": kv_heads} | rest


GEMMA3 = {"head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 512}
QWEN3_5 = {"head_dim": 256, "linear_num_key_heads": 16, "linear_num_value_heads": 16}
LFM2 = {"full_attn_idxs": [2, 5, 8, 10, 12, 14]}
SHAPES = {
    "gemma3": Shape("Gemma 3 270M", "gemma3_text", decoder(640, 2048, 18, 4, 1, 262144) | GEMMA3),
    "qwen3.5": Shape("Qwen3.5 0.8B", "qwen3_5_text", decoder(1024, 3584, 24, 8, 2, 248320) | QWEN3_5, ("--no-mtp",)),
    "lfm2": Shape("LFM2 350M", "lfm2", decoder(1024, 6656, 16, 16, 8, 65536) | LFM2),
}


@functools.cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(SMOL)


def save_tokenizer(folder: Path, size: int) -> None:
    """SmolLM2's, with words that no text has up to the model's size, so that no server can trim the last layer."""
    description = json.loads(tokenizer().backend_tokenizer.to_str())
    vocabulary = description["model"]["vocab"]
    vocabulary |= {f"ĠWord{number}": number for number in range(len(vocabulary), size)}
    (folder / "tokenizer.json").write_text(json.dumps(description))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": tokenizer().eos_token}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def checkpoint(shape: Shape) -> Path:
    def write(folder: Path) -> None:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(shape.model_type, **shape.config)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        print(f"{shape.name} has {model.num_parameters():,} weights")
        model.save_pretrained(folder)
        save_tokenizer(folder, config.vocab_size)

    return peer_files.kept(shape.model_type, "checkpoint", write)
