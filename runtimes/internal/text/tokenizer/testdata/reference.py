"""Record what transformers makes of the awkward strings, as one checksum per string.

Run: "$(.ci/python reference)" runtimes/internal/text/tokenizer/testdata/reference.py [NAME [INDEX]]

NAME is a file in expected/, less ".txt". With INDEX, print that string's record
instead, to compare with the one that a failing test shows.
"""

import gzip
import json
import sys
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from corpus import awkward_strings, sweep_strings
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

HERE = Path(__file__).parent
STRINGS = awkward_strings(2000, seed=0)
OLDER = "+older"  # the same repository without its tokenizer.json
HUB = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
HUB += [name + OLDER for name in HUB if "SmolLM2" not in name]
HUB += [
    "google/flan-t5-small",
    "facebook/bart-large-cnn",
    "dslim/bert-base-NER",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "HuggingFaceTB/SmolLM3-3B",
    "ibm-granite/granite-3.3-2b-instruct",
]
FILES = ["config.json", "token*", "*tokens*.json", "vocab.*", "merges.txt", "s*.model"]
SWEPT = {"qwen", "regex", "affixes", "no-unknown", *HUB[:6]}


def numbers(values: Iterable[int | None]) -> str:
    return " ".join(str(-1 if value is None else value) for value in values)


def describe(encoding: Any, overflow: bool = False) -> list[str]:
    """In overflow windows the library loses type ids and, with no template, sequence ids."""
    mask = encoding.special_tokens_mask
    return [
        numbers(encoding.ids),
        numbers(offset for span in encoding.offsets for offset in span),
        numbers([] if overflow else encoding.type_ids),
        numbers(mask),
        numbers(encoding.word_ids),
        numbers([] if overflow and not any(mask) else encoding.sequence_ids),
    ]


def windows(tokenizer: Any, index: int) -> list[str]:
    """Truncate in a way that depends on index, so that all the options are combined."""
    n = index // 4
    texts = [text[:50] for text in STRINGS[index : index + (1 if n % 7 == 0 else 2)]]
    tokenizer.truncation_side = "left" if n % 2 else "right"
    try:
        encodings = tokenizer(
            *([text] for text in texts),
            truncation=["longest_first", "only_first", "only_second"][n % 3],
            max_length=20 + n % 41,
            stride=n % 5,
            return_overflowing_tokens=True,
        ).encodings
    except BaseException as error:  # a stride that is too long panics in Rust
        if "Truncation error" not in str(error) and "stride" not in str(error):
            raise
        return ["refused"]
    return [line for i, encoding in enumerate(encodings) for line in describe(encoding, i > 0)]


def record(tokenizer: Any, size: int, index: int, text: str) -> str:
    def decode(ids: list[int], skip: bool) -> str:
        return str(tokenizer.decode(ids, skip, clean_up_tokenization_spaces=False))

    encoding = tokenizer(text).encodings[0]
    ids = encoding.ids
    lines = [*describe(encoding), numbers(tokenizer.encode(text, add_special_tokens=False))]
    if index >= len(STRINGS):
        return "\n".join(lines)
    lines += [decode(ids, False), tokenizer.clean_up_tokenization(decode(ids, True)), tokenizer.decode(ids)]
    # As a model might generate: broken characters, and ids outside the vocabulary.
    damaged = [token if (i + index) % 5 else (token * 31 + index) % (size + 9) for i, token in enumerate(ids)]
    for sequence in ids, damaged:
        prompt, skip = sequence[: index % (len(sequence) + 1)], index % 2 == 0
        lines.append(decode(sequence, skip)[len(decode(prompt, skip)) :])
    if index % 4 == 0:
        lines += describe(tokenizer([text], [STRINGS[index + 1]]).encodings[0])
        lines += windows(tokenizer, index)
    return "\n".join(lines)


def summary(tokenizer: Any, texts: list[str]) -> str:
    """A line of facts about the tokenizer, then the checksum of each text's record."""
    size, limit = len(tokenizer), tokenizer.model_max_length
    ids = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad", "mask", "unk")]
    flags = [int(tokenizer.truncation_side == "left"), int("token_type_ids" in tokenizer("a"))]
    roles = [f"{name}={token}" for name, token in sorted(tokenizer.special_tokens_map.items())]
    facts = " ".join([numbers([size, limit if limit < 1e9 else 0, *ids, *flags]), *roles])
    sums = [zlib.crc32(record(tokenizer, size, i, text).encode()) for i, text in enumerate(texts)]
    return "\n".join([facts, *(f"{s:08x}" for s in sums)]) + "\n"


def load(name: str) -> Any:
    if name not in HUB:
        return AutoTokenizer.from_pretrained(HERE / "models" / name)
    snapshot = Path(snapshot_download(name.removesuffix(OLDER), allow_patterns=FILES))
    with tempfile.TemporaryDirectory() as folder:
        for file in snapshot.iterdir():
            if not (name.endswith(OLDER) and file.name == "tokenizer.json"):
                (Path(folder) / file.name).symlink_to(file)
        return AutoTokenizer.from_pretrained(folder)


def main(only: str | None = None, show: str | None = None) -> None:
    (HERE / "strings.json.gz").write_bytes(gzip.compress(json.dumps(STRINGS).encode(), mtime=0))
    for name in sorted(folder.name for folder in (HERE / "models").iterdir()) + HUB:
        stem = name.replace("/", "--")
        if only not in (None, stem):
            continue
        tokenizer = load(name)
        texts = STRINGS + (sweep_strings() if name in SWEPT else [])
        if show:
            print(record(tokenizer, len(tokenizer), int(show), texts[int(show)]))
            return
        (HERE / "expected" / f"{stem}.txt").write_text(summary(tokenizer, texts))


if __name__ == "__main__":
    main(*sys.argv[1:])
