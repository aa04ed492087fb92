"""Writes references.json: what transformers' logits processors leave of synthetic logits.

Run from the repository root:

    "$(.ci/python reference)" runtimes/internal/generate/sample/testdata/make_references.py
"""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, GPT2Config, GPT2LMHeadModel, LogitsProcessorList

# The sampler treats a token this far below the best as impossible.
NEGLIGIBLE = 32
PROBABILITIES_PER_CASE = 12

FILTERS: list[dict[str, Any]] = [
    {},
    {"temperature": 0.001},
    {"temperature": 100.0},
    {"top_k": 1},
    {"top_k": 50, "temperature": 0.7},
    {"top_k": 700},
    {"top_k": 100000},
    {"top_p": 0.01},
    {"top_p": 0.9},
    {"top_p": 0.5, "temperature": 100.0},
    {"top_p": 0.95, "top_k": 50, "temperature": 1.5},
    {"min_p": 0.05},
    {"min_p": 1.0},
    {"min_p": 0.3, "top_p": 0.8, "temperature": 2.0},
    {"typical_p": 0.2},
    {"typical_p": 0.9, "temperature": 3.0},
    {"typical_p": 0.6, "min_p": 0.02, "top_p": 0.9, "top_k": 200, "temperature": 1.3},
    {"top_h": 0.4},
    {"top_h": 0.9, "top_k": 30, "top_p": 0.8, "temperature": 2.0},
    {"epsilon_cutoff": 0.0005},
    {"epsilon_cutoff": 0.9, "typical_p": 0.3},
    {"eta_cutoff": 0.3},
    {"eta_cutoff": 0.5, "epsilon_cutoff": 0.003, "top_k": 200, "temperature": 0.8},
]
PENALTIES: list[dict[str, Any]] = [
    {"repetition_penalty": 1.8},
    {"repetition_penalty": 0.5, "top_k": 3},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"no_repeat_ngram_size": 3},
    {"no_repeat_ngram_size": 4},
    {"no_repeat_ngram_size": 10},
    {"no_repeat_ngram_size": 40},
    {"min_new_tokens": 4, "eos_token_id": [3, 9]},
    {"min_new_tokens": 5, "eos_token_id": [3, 9]},
    {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "top_p": 0.7, "temperature": 0.8},
    {"encoder_repetition_penalty": 1.7, "repetition_penalty": 1.2},
    {"encoder_no_repeat_ngram_size": 1},
    {"encoder_no_repeat_ngram_size": 3},
    {"sequence_bias": [[[3], 1.5], [[2, 3], -4.0], [[1, 2, 7], 6.0], [[5, 6], 9.0]], "repetition_penalty": 1.5},
    {"exponential_decay_length_penalty": [1, 1.2], "eos_token_id": [3, 9]},
    {"exponential_decay_length_penalty": [4, 1.2], "eos_token_id": [3, 9]},
    {"remove_invalid_values": True, "no_repeat_ngram_size": 1, "top_k": 10},
]


def synthetic_logits(size: int, spread: int, seed: int, grain: int) -> torch.Tensor:
    """Bell-shaped values, exact in float32. reference_test.go makes the same ones."""
    state, logits = seed, []
    for _ in range(size):
        total = 0
        for _ in range(4):
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            total += state >> 46
        logits.append((total // grain * grain - 2**19) * spread / 2**19)
    return torch.tensor([logits], dtype=torch.float64)


def reference(model: GPT2LMHeadModel, case: dict[str, Any]) -> dict[str, Any]:
    config = GenerationConfig(do_sample=True, **{"top_k": 0, **case["options"]})
    model._prepare_special_tokens(config, device="cpu")
    processors = model._get_logits_processor(
        config,
        input_ids_seq_length=len(case["prompt"]),
        encoder_input_ids=torch.tensor([case["prompt"]]),
        logits_processor=LogitsProcessorList(),
        device="cpu",
    )
    tokens = torch.tensor([case["prompt"] + case["generated"]])
    logits = synthetic_logits(**case["logits"])
    scores = processors(tokens, logits.clone())[0]
    kept = (scores > scores.max() - NEGLIGIBLE).numpy()
    ids = np.flatnonzero(kept)
    shown = {*ids[:: max(1, len(ids) // PROBABILITIES_PER_CASE)], int(scores.argmax())}
    probabilities = scores.softmax(0)
    return {
        **case,
        "log_sum_exp": logits.logsumexp(1).item(),
        "kept": base64.b64encode(np.packbits(kept, bitorder="little").tobytes()).decode(),
        "probabilities": {int(i): float(f"{probabilities[i]:.8g}") for i in sorted(shown)},
    }


def cases() -> list[dict[str, Any]]:
    rows = [(options, 3001, spread, 1) for options in FILTERS for spread in (1, 16)]
    # Coarse logits tie, as a half-precision model's do.
    tied: list[dict[str, Any]] = [{"top_k": 50}, {"top_k": 600}, {"typical_p": 0.5}]
    rows += [(options, 3001, 8, 2**15) for options in tied]
    large: list[dict[str, Any]] = [{"top_k": 50}, {"top_p": 0.9}, {"typical_p": 0.9}]
    rows += [(options, 50257, 16, 1) for options in large]
    rows += [(options, 12, 4, 1) for options in PENALTIES]
    return [
        {
            "options": options,
            "logits": {"size": size, "spread": spread, "seed": seed, "grain": grain},
            "prompt": [5, 1, 2, 7, 1, 2],
            "generated": [4, 5, 1, 2],
        }
        for seed, (options, size, spread, grain) in enumerate(rows)
    ]


def main() -> None:
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=4))
    lines = ",\n".join(json.dumps(reference(model, case)) for case in cases())
    Path(__file__).with_name("references.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
