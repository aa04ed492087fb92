"""Adds folders as the newest libraries save them, and what those libraries make of every folder.

Run it after make_tiny.py, whose first lines give the commands.
"""

from typing import Any

import make_tiny
import sentence_transformers
import torch
from make_tiny import TINY, WIDTH
from sentence_transformers.sentence_transformer import modules


def save(model: Any, name: str) -> None:
    for module in model:
        if isinstance(module, modules.LayerNorm):
            torch.nn.init.normal_(module.norm.weight, mean=1.0, std=0.1)
            torch.nn.init.normal_(module.norm.bias, std=0.1)
    model.half().save(str(TINY / name), create_model_card=False)


def embedder(name: str, base: str, following: list[Any], **options: Any) -> None:
    transformer = modules.Transformer(str(TINY / base), max_seq_length=72)
    save(sentence_transformers.SentenceTransformer(modules=[transformer, *following], device="cpu", **options), name)


def main() -> None:
    torch.manual_seed(0)
    embedder(
        "sentences-residual",
        "bert-states",
        [
            modules.Pooling(WIDTH, ["mean", "cls"]),
            modules.Dense(2 * WIDTH, 2 * WIDTH, use_residual=True),
            modules.Normalize(),
            modules.LayerNorm(2 * WIDTH),
            modules.Dropout(0.5),
            modules.Dense(2 * WIDTH, 12, activation_function=torch.nn.SiLU(), use_residual=True),
            modules.Dense(12, 12, activation_function=torch.nn.LeakyReLU()),
            modules.Normalize(),
        ],
        truncate_dim=10,
        similarity_fn_name="dot",
    )
    embedder(
        "sentences-joined",
        "sentences-dense",
        [
            modules.Pooling(WIDTH, ["cls", "mean"], include_prompt=False),
            modules.Dense(2 * WIDTH, 12, activation_function=torch.nn.ReLU()),
        ],
        prompts={"query": "Who: "},
        similarity_fn_name="euclidean",
    )
    embedder(
        "sentences-first-after-prompt",
        "bert-states",
        [modules.Pooling(WIDTH, "cls", include_prompt=False), modules.Normalize()],
        similarity_fn_name="manhattan",
    )

    prompts: dict[str, Any] = {"prompts": {"query": "Who: "}, "default_prompt_name": "query"}
    head = sentence_transformers.CrossEncoder(
        str(TINY / "bert-ranking"), activation_fn=torch.nn.Identity(), max_length=40, device="cpu", **prompts
    )
    save(head, "cross-encoder-head")
    tokenizing = {"truncation_side": "left", "model_input_names": ["input_ids", "attention_mask"]}
    pooled = [
        modules.Transformer(str(TINY / "bert-states"), processor_kwargs=tokenizing),
        modules.Pooling(WIDTH, "mean"),
        modules.Dense(WIDTH, WIDTH, bias=False, activation_function=torch.nn.GELU()),
        modules.LayerNorm(WIDTH),
        modules.Dense(WIDTH, 1, activation_function=None, module_output_name="scores"),
    ]
    save(sentence_transformers.CrossEncoder(modules=pooled, device="cpu"), "cross-encoder-modules")

    for folder in sorted(TINY.iterdir()):
        make_tiny.finish(folder)
        if folder.name.startswith("export-"):
            (folder / "model.safetensors").unlink()


if __name__ == "__main__":
    main()
