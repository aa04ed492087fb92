"""Write CLIP's tokenizer in each form that was published, with the ids that transformers gives in ids.json.

Run: "$(.ci/python reference)" runtimes/internal/text/tokenizer/testdata/clip.py FOLDER [MERGES]

MERGES is open_clip's bpe_simple_vocab_16e6.txt.gz, for the real vocabulary. Without it, a small one is trained.
"""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

from reference import STRINGS
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, CLIPTokenizer

START, END = "<|startoftext|>", "<|endoftext|>"
TEXTS = [*STRINGS[:400], "A photo of a CAT!", f"it's {START}42{END} ?!", f"a {START.upper()} b{END.upper()}"]
PUBLISHED_MERGES = 48894


def merges_of(path: str | None) -> list[tuple[str, ...]]:
    if path:
        lines = gzip.decompress(Path(path).read_bytes()).decode().split("\n")
        return [tuple(line.split()) for line in lines[1 : 1 + PUBLISHED_MERGES]]
    small = Tokenizer(models.BPE())
    small.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=900, end_of_word_suffix="</w>", show_progress=False)
    small.train_from_iterator((word for text in TEXTS for word in text.lower().split()), trainer)
    return [tuple(pair) for pair in json.loads(small.to_str())["model"]["merges"]]


def main(into: str, path: str | None = None) -> None:
    letters, merges = sorted(pre_tokenizers.ByteLevel.alphabet()), merges_of(path)
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges), START, END]
    vocabulary = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    saved = json.loads(CLIPTokenizer(vocab=vocabulary, merges=merges).backend_tokenizer.to_str())
    saved["model"]["merges"] = list(map(" ".join, merges))
    saved["added_tokens"][0]["normalized"] = True
    # The first files' words lack the two special tokens, and some have no such step at all.
    plain_words = json.loads(json.dumps(saved).replace(r"<\\|startoftext\\|>|<\\|endoftext\\|>|", ""))
    bytes_alone = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}

    def added(content: str) -> dict[str, Any]:
        flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": True}
        return {"content": content, "__type": "AddedToken"} | flags

    config: dict[str, Any] = {"bos_token": added(START), "eos_token": added(END), "unk_token": added(END)}
    config |= {"pad_token": END, "add_prefix_space": False, "errors": "replace", "do_lower_case": True}
    named = config | {"tokenizer_class": "CLIPTokenizer"}
    older = {"vocab.json": vocabulary, "merges.txt": "\n".join(["#version: 0.2", *saved["model"]["merges"], ""])}
    forms: dict[str, dict[str, Any]] = {
        "openai": {"tokenizer.json": plain_words, "tokenizer_config.json": config},
        "laion": {"tokenizer.json": saved, "tokenizer_config.json": named},
        "padded-with-a-mark": {"tokenizer.json": saved, "tokenizer_config.json": named | {"pad_token": "!"}},
        "bytes-alone": {
            "tokenizer.json": saved | {"normalizer": None, "pre_tokenizer": bytes_alone, "post_processor": bytes_alone},
            "tokenizer_config.json": config,
        },
        "older": older | {"tokenizer_config.json": named},
    }
    for name, files in forms.items():
        folder = Path(into) / name
        folder.mkdir()
        for file, content in (files | {"config.json": {"model_type": "clip"}}).items():
            (folder / file).write_text(content if isinstance(content, str) else json.dumps(content))
        ids = AutoTokenizer.from_pretrained(folder)(TEXTS, verbose=False)["input_ids"]
        (folder / "ids.json").write_text(json.dumps(dict(zip(TEXTS, ids, strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
