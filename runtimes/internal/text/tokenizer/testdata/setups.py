"""Write folders with random classes and options, each with what transformers makes of it in expected.txt.

Run: "$(.ci/python reference)" runtimes/internal/text/tokenizer/testdata/setups.py FOLDER COUNT [SEED]

Each starts from one of models/, as version 4 wrote it. Half are then saved again by version 5.
"""

import json
import random
import shutil
import sys
from pathlib import Path
from typing import Any

from reference import HERE, STRINGS, summary
from transformers import AutoTokenizer

TEXTS = 24
BYTE_LEVEL = "GPT2 CodeGen Qwen2 Qwen3_5 GPTNeoX Cohere Roberta Bart Longformer Deberta Blenderbot Llama Bloom Own"
PIECES = "Llama CodeLlama Gemma"
WORDS = "Bert DistilBert ConvBert Electra MobileBert MPNet"
UNIGRAM = "T5 XLMRoberta Camembert Albert DebertaV2 RemBert Barthez BigBird Pegasus XGLM FNet"
# The classes and the model types that suit each folder.
BASES = {
    "roberta": (BYTE_LEVEL, "roberta bart gpt2 modernbert"),
    "qwen": (BYTE_LEVEL, "qwen2 qwen3 llama"),
    "llama3": (BYTE_LEVEL, "llama mistral gpt_neox"),
    "qwen-merges": ("GPT2 Qwen2 GPTNeoX Cohere Roberta Deberta", "qwen2 qwen3 gpt2"),
    "llama2": (PIECES, "llama mistral phi3 gemma"),
    "llama2-metaspace": (PIECES, "llama mixtral"),
    "llama2-pieces": (PIECES, "llama mistral phi3"),
    "bert": (WORDS, "bert distilbert electra mpnet"),
    "bert-vocab": (WORDS, "bert distilbert mpnet"),
    "t5": (UNIGRAM, "t5 xlm-roberta camembert deberta-v2 albert umt5"),
    "unigram-bytes": (UNIGRAM, "bert xlm-roberta"),
    "t5-pieces": ("T5", "t5 mt5"),
    "xlmr-pieces": ("XLMRoberta", "xlm-roberta"),
}
FLAGS = [
    "add_bos_token",
    "add_eos_token",
    "add_prefix_space",
    "trim_offsets",
    "legacy",
    "do_lower_case",
    "strip_accents",
    "keep_accents",
    "tokenize_chinese_chars",
    "split_by_punct",
    "split_special_tokens",
    "clean_up_tokenization_spaces",
    "trust_remote_code",
    "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
]
STRIPPING = {"content": "<mask>", "lstrip": True, "rstrip": False, "single_word": False, "normalized": True}
TOKENS: dict[str, list[Any]] = {
    "bos_token": ["<s>", "<|im_start|>"],
    "eos_token": ["</s>", "<|im_end|>"],
    "pad_token": [None, "<pad>", "</s>"],
    "mask_token": ["[MASK]", {**STRIPPING, "__type": "AddedToken"}],
    "image_token": ["<tool>"],
    "additional_special_tokens": [[], ["<tool>", "<|im_end|>"]],
    "extra_special_tokens": [{}, [], ["<both>"], {"audio_token": "<both>"}],
}
OPTIONS: dict[str, list[Any]] = {
    **{flag: [True, False] for flag in FLAGS},
    **TOKENS,
    "add_prefix_space": [True, False, None],
    "model_max_length": [64, 1e30],
    "truncation_side": ["left", "right"],
    "padding_side": ["left", "right"],
    "model_input_names": [["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]],
    "added_tokens_decoder": [
        {},
        {"2000": {**STRIPPING, "special": True}, "2001": {"content": "Word", "normalized": True, "special": False}},
    ],
}
OLDER_TOKENS = {"mask_token": [STRIPPING], "eos_token": ["<|endoftext|>"], "additional_special_tokens": [["<both>"]]}


def some(rng: random.Random, options: dict[str, Any], share: float) -> dict[str, Any]:
    return {key: rng.choice(values) for key, values in options.items() if rng.random() < share}


def write_older(rng: random.Random, folder: Path) -> None:
    base = rng.choice(list(BASES))
    shutil.copytree(HERE / "models" / base, folder)
    classes, model_types = (names.split() for names in BASES[base])
    config = some(rng, OPTIONS, 0.2)
    saved = folder / "tokenizer.json"
    if rng.random() < 0.8:
        plain = ["PreTrained"] * 2 * saved.exists()
        config["tokenizer_class"] = rng.choice(classes + plain) + rng.choice(["Tokenizer", "TokenizerFast"])
    files = {"tokenizer_config.json": config, "config.json": {"model_type": rng.choice(model_types)}}
    if rng.random() < 0.3:
        files["special_tokens_map.json"] = some(rng, OLDER_TOKENS, 0.6)
    if saved.exists() and rng.random() < 0.2:
        cut = {"direction": "Left", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
        files[saved.name] = {**json.loads(saved.read_text()), "truncation": cut}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, sort_keys=name != saved.name))


def save_again(rng: random.Random, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder, **some(rng, {flag: [True, False] for flag in FLAGS[:2]}, 0.3))
    for file in folder.iterdir():
        if file.name != "config.json":
            file.unlink()
    tokenizer.save_pretrained(folder)


def write_mistral(folder: Path, version: str, fix: bool) -> None:
    """fix_mistral_regex applies only to a vocabulary of over 100,000 tokens."""
    shutil.copytree(HERE / "models" / "llama3", folder)
    saved = json.loads((folder / "tokenizer.json").read_text())
    saved["model"]["vocab"] |= {f"unused{i}": i for i in range(len(saved["model"]["vocab"]), 100_001)}
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    (folder / "tokenizer_config.json").write_text(json.dumps({"fix_mistral_regex": fix}))
    (folder / "config.json").write_text(json.dumps({"model_type": "mistral", "transformers_version": version}))
    write_expected(folder)


def write_deberta(folder: Path, lowers: bool) -> None:
    """Microsoft's checkpoints have only a SentencePiece model."""
    folder.mkdir()
    shutil.copy(HERE / "models" / "t5-pieces" / "spiece.model", folder / "spm.model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowers, "vocab_type": "spm"}))
    (folder / "config.json").write_text(json.dumps({"model_type": "deberta-v2"}))
    write_expected(folder)


def write_expected(folder: Path) -> None:
    (folder / "expected.txt").write_text(summary(AutoTokenizer.from_pretrained(folder), STRINGS[:TEXTS]))


def main(into: str, count: str, seed: str = "0") -> None:
    for version, fix in ("4.50.0", True), ("4.50.0", False), ("5.0.0", True):
        write_mistral(Path(into) / f"mistral-{version}-{fix}", version, fix)
    for lowers in True, False:
        write_deberta(Path(into) / f"deberta-{lowers}", lowers)
    for number in range(int(count)):
        rng, folder = random.Random(f"{seed} {number}"), Path(into) / str(number)
        write_older(rng, folder)
        try:
            if number % 2:
                save_again(rng, folder)
            write_expected(folder)
        except Exception as error:  # such as null for an option that this class needs; Rust raises no narrower type
            print(f"{number} is not a valid folder: {error}")
            shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
