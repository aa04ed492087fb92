"""Checks sixteen callers on eight LoRA adapters against PEFT, and measures their rate and memory.

"$(.ci/python reference)" bench/adapters.py
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import peft
import torch
import transformers
from harness import (
    MIB,
    NO_REUSE,
    NO_SPECULATION,
    SCRATCH,
    SMOL,
    Server,
    Targets,
    interleaved,
    opened,
    ortserve,
    post,
    prompts,
    timed,
)

CALLERS, ADAPTERS, RANK, PROMPT_TOKENS, NEW_TOKENS = 16, 8, 8, 16, 64
TOKENIZER = transformers.AutoTokenizer.from_pretrained(SMOL)
REPOSITORY = Path(SCRATCH.name) / "adapters"


def make_adapter(name: str, texts: list[str]) -> list[list[int]]:
    """Saves a random adapter of every dense layer, and returns PEFT's greedy tokens after texts of one length."""
    base = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, target_modules="all-linear", task_type="CAUSAL_LM"))
    for weight in model.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.03)
    model.save_pretrained(str(REPOSITORY / name))
    inputs = TOKENIZER(texts, return_tensors="pt")
    output = model.eval().generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS, min_new_tokens=NEW_TOKENS)
    tokens: list[list[int]] = output[:, -NEW_TOKENS:].tolist()
    return tokens


def generate(server: Server, model: str, text: str) -> list[int]:
    parameters = {"max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS, "details": True}
    reply = post(f"{server.url}/models/{model}/generate", {"inputs": text, "parameters": parameters})
    return [token["id"] for token in reply["details"]["tokens"]]


def generate_all(server: Server, models: list[str], texts: list[str]) -> list[list[int]]:
    with ThreadPoolExecutor(CALLERS) as callers:
        return list(callers.map(partial(generate, server), models, texts))


def main() -> None:
    torch.manual_seed(0)
    targets, each = Targets(), CALLERS // ADAPTERS
    texts = prompts(TOKENIZER, [PROMPT_TOKENS] * CALLERS)
    names = [f"adapter-{i // each}" for i in range(CALLERS)]
    expected = [tokens for i in range(0, CALLERS, each) for tokens in make_adapter(names[i], texts[i : i + each])]
    file_bytes = (REPOSITORY / names[0] / "adapter_model.safetensors").stat().st_size

    with ortserve(f"base={SMOL}", str(REPOSITORY), NO_REUSE, NO_SPECULATION) as server:
        same = sum(ours == theirs for ours, theirs in zip(generate_all(server, names, texts), expected, strict=True))
        targets.row("Callers with PEFT's tokens", f"{same} of {CALLERS}", "all", required=same == CALLERS)

        def rate(models: list[str]) -> float:
            return CALLERS * NEW_TOKENS / timed(lambda: generate_all(server, models, texts))

        adapted, plain = interleaved([partial(rate, names), partial(rate, ["base"] * CALLERS)], rounds=5)
        targets.ratio(f"{ADAPTERS} adapters of rank {RANK}, against their base", adapted, plain, "tokens/s", 0.8)

        before = server.resident()
        for name in sorted(set(names)):
            copy = {"lora_name": f"{name}-again", "lora_path": str(REPOSITORY / name)}
            opened(f"{server.url}/v1/load_lora_adapter", copy).close()
        added = (server.resident() - before) / ADAPTERS
        figure = f"{added / MIB:.1f} MiB, for a file of {file_bytes / MIB:.1f} MiB"
        targets.row("Memory of one more adapter", figure, "twice its file", required=added <= 2 * file_bytes)
    sys.exit("\n".join(targets.failures) or None)


if __name__ == "__main__":
    main()
