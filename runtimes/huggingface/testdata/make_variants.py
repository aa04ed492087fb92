"""Writes variants of the tiny checkpoints, and what transformers makes of each.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_variants.py

A variant's folder holds only the files that differ from its base's.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from make_tiny import CORPUS
from make_tiny import YARN_SCALING as YARN
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
VARIANTS = HERE / "variants"
PROMPT = CORPUS[0]
NEW_TOKENS = 12
INDEX = "all.safetensors.index.json"
REMOVED = object()


@dataclass
class Variant:
    base: str
    # Whether transformers loads and saves the base first.
    saved: bool = False
    # Edits of config.json.
    config: dict[str, Any] = field(default_factory=dict)
    # Weights to store beside the base's, with new random values.
    weights: list[str] = field(default_factory=list)


HEAD = ["lm_head.weight"]
TABLES = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
BART_TABLES = [f"model.{name}" for name in TABLES]
LAYER_TYPES = {"layer_types": ["full_attention", "sliding_attention"]}
ACTIVATIONS = (
    "gelu_10 gelu_accurate hardswish laplace leaky_relu linear mish quick_gelu relu2 relu6 sigmoid sqrtsoftplus tanh"
)
PROPORTIONAL = {"rope_type": "proportional", "factor": 2.0, "partial_rotary_factor": 0.25}
GENERATORS = ["tiny/gpt2", "tiny/llama3", "tiny/mistral", "tiny/qwen2", "tiny/qwen3", "seq2seq/t5", "seq2seq/flan-t5"]
MASKS = ["encoders/tiny/bert-masks", "encoders/tiny/distilbert-masks", "encoders/tiny/roberta-masks"]

CASES = {f"{Path(base).name}-saved": Variant(base, saved=True) for base in [*GENERATORS, "seq2seq/bart", *MASKS]} | {
    "gpt2-own-head": Variant("tiny/gpt2", weights=HEAD),
    "llama-own-head": Variant("tiny/llama", weights=HEAD),
    "t5-own-tables": Variant("seq2seq/t5", weights=HEAD + TABLES),
    "t5-unscaled-without-head": Variant("seq2seq/t5", config={"tie_word_embeddings": False}),
    "bart-own-head": Variant("seq2seq/bart", weights=HEAD),
    "bart-untied": Variant("seq2seq/bart", config={"tie_word_embeddings": False}, weights=HEAD + BART_TABLES),
    "bart-classifier-own-tables": Variant("encoders/tiny/bart-entailment", weights=BART_TABLES),
    "bert-own-head": Variant(MASKS[0], weights=["cls.predictions.decoder.weight", "cls.predictions.decoder.bias"]),
    "distilbert-own-head": Variant(MASKS[1], weights=["vocab_projector.weight"]),
    "roberta-own-head": Variant(MASKS[2], weights=["lm_head.decoder.weight"]),
    "scaling-over-parameters": Variant("tiny/llama3", saved=True, config={"rope_scaling": YARN}),
    "parameters-over-theta": Variant("tiny/llama3", saved=True, config={"rope_theta": 100.0, "rope_scaling": {}}),
    "yarn-mscale": Variant("tiny/qwen3", config={"rope_scaling": YARN | {"mscale": 3.0, "mscale_all_dim": 0.5}}),
    "yarn-nulls": Variant("tiny/qwen3", config={"rope_scaling": YARN | {"factor": None, "truncate": None}}),
    "yarn-outer-length": Variant("tiny/qwen3", config={"original_max_position_embeddings": 32}),
    "proportional-rope": Variant("tiny/llama", config={"rope_scaling": PROPORTIONAL}),
    "llama-narrow-heads": Variant(
        "tiny/llama", config={"head_dim": 4, "num_attention_heads": 8, "num_key_value_heads": 4}
    ),
    "mistral-layer-types": Variant("tiny/mistral", config=LAYER_TYPES | {"head_dim": 16}),
    "qwen2-layer-types": Variant("tiny/qwen2", config={"layer_types": ["sliding_attention", "attention"]}),
    "llama-unused-window": Variant("tiny/llama", config={"sliding_window": 1024}),
    "gpt2-other-names": Variant("tiny/gpt2", config={"num_attention_heads": 4, "hidden_size": 32, "n_embd": REMOVED}),
    "bart-other-names": Variant("seq2seq/bart", config={"num_attention_heads": 2}),
    "distilbert-other-names": Variant(MASKS[1], config={"num_attention_heads": 1}),
}
CASES |= {f"gpt2-{name}": Variant("tiny/gpt2", config={"activation_function": name}) for name in ACTIVATIONS.split()}


def load(folder: Path, **options: Any) -> Any:
    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    loader = {
        "ConditionalGeneration": transformers.AutoModelForSeq2SeqLM,
        "MaskedLM": transformers.AutoModelForMaskedLM,
        "SequenceClassification": transformers.AutoModelForSequenceClassification,
    }.get(architecture.partition("For")[2], transformers.AutoModelForCausalLM)
    return loader.from_pretrained(folder, **options)


def save_again(base: Path, folder: Path) -> None:
    load(base).save_pretrained(folder)
    saved, original = (load_file(path / "model.safetensors") for path in (folder, base))
    if saved.keys() == original.keys() and all(torch.equal(saved[name], original[name]) for name in saved):
        (folder / "model.safetensors").unlink()


def add_weights(base: Path, folder: Path, names: list[str]) -> None:
    """They go into a shard of their own, so that the base's weights need no second copy."""
    torch.manual_seed(0)
    model = load(base)
    added = {name: (0.25 * torch.randn(model.get_parameter(name).shape)).bfloat16() for name in names}
    save_file(added, folder / "added.safetensors", metadata={"format": "pt"})
    shards = dict.fromkeys(load_file(base / "model.safetensors"), "model.safetensors")
    index = {"metadata": {}, "weight_map": shards | dict.fromkeys(added, "added.safetensors")}
    (folder / INDEX).write_text(json.dumps(index))


def generation(model: Any, tokenizer: Any) -> dict[str, Any]:
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=1,
    )
    tokens = output.sequences[0, -len(output.logits) :]
    logprobs = torch.cat(output.logits).log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    return {"prompt": PROMPT, "tokens": tokens.tolist(), "logprobs": logprobs.tolist()}


def expectation(folder: Path) -> dict[str, Any]:
    model = load(folder, dtype=torch.float32, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if model.can_generate():
        return generation(model, tokenizer)
    fills = type(model).__name__.endswith("MaskedLM")
    task, text = ("fill-mask", f"The old {tokenizer.mask_token} stood.") if fills else ("text-classification", PROMPT)
    output = transformers.pipeline(task, model=model, tokenizer=tokenizer)(text)
    return {"task": task, "prompt": text, "scores": [item["score"] for item in output]}


def write_variant(folder: Path, variant: Variant) -> None:
    base = HERE / variant.base
    folder.mkdir(parents=True)
    if variant.saved:
        save_again(base, folder)
    edits = variant.config
    if variant.weights:
        add_weights(base, folder, variant.weights)
        edits = edits | {"transformers_weights": INDEX}
    if edits:
        config = json.loads(((folder if variant.saved else base) / "config.json").read_text()) | edits
        kept = {key: value for key, value in config.items() if value is not REMOVED}
        (folder / "config.json").write_text(json.dumps(kept, indent=2) + "\n")
    with tempfile.TemporaryDirectory() as whole:
        for layer in (base, folder):
            shutil.copytree(layer, whole, dirs_exist_ok=True)
        expected = {"base": variant.base} | expectation(Path(whole))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main() -> None:
    shutil.rmtree(VARIANTS, ignore_errors=True)
    for name, variant in CASES.items():
        write_variant(VARIANTS / name, variant)


if __name__ == "__main__":
    main()
