"""A tokenizer whose words spell their ids, so that a text is exactly its tokens and any vocabulary is covered."""

import json
import random
import re
from collections.abc import Sequence
from pathlib import Path

from .models import Model

START, PAD, END, UNKNOWN, MASK = SPECIAL = range(5)
IDS = {"bos_token_id": START, "pad_token_id": PAD, "eos_token_id": END}

Tokens = tuple[int, ...]


def word(token: int) -> str:
    return f"<{token}>" if token in SPECIAL else f"w{token}"


def text_of(tokens: Sequence[int]) -> str:
    return " ".join(map(word, tokens))


def tokens_of(text: str) -> Tokens:
    return tuple(map(int, re.findall(r"\d+", text)))


def draw(model: Model, count: int, seed: object) -> Tokens:
    """The same seed gives the same tokens, and no token comes twice unless the vocabulary is too small."""
    generator, plain = random.Random(f"{count} {seed}"), range(len(SPECIAL), model.vocabulary)
    return tuple(generator.sample(plain, count) if count <= len(plain) else generator.choices(plain, k=count))


def framed(first: Tokens, second: Tokens = ()) -> Tokens:
    """What the model reads for a text, or for a pair."""
    return (START, *first, END, *second, END) if second else (START, *first, END)


def has_types(model: Model) -> bool:
    return model.config.get("type_vocab_size") == 2


def write_tokenizer(model: Model, folder: Path) -> None:
    def special(token: int, kind: int) -> object:
        return {"SpecialToken": {"id": word(token), "type_id": kind}}

    kind = int(has_types(model))
    single = [special(START, 0), {"Sequence": {"id": "A", "type_id": 0}}, special(END, 0)]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    vocabulary = {word(token): token for token in range(model.vocabulary)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": token, "content": word(token)} | flags for token in SPECIAL],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": word(UNKNOWN)},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": kind}}, special(END, kind)],
            "special_tokens": {word(t): {"id": word(t), "ids": [t], "tokens": [word(t)]} for t in (START, END)},
        },
    }
    roles = {"bos": START, "pad": PAD, "eos": END, "unk": UNKNOWN, "mask": MASK}
    config = {f"{role}_token": word(token) for role, token in roles.items()} | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        # There is no code to trust. It keeps Qwen2's class from putting its own steps in place of these.
        "trust_remote_code": True,
        "model_input_names": ["input_ids"] + ["attention_mask"] * (not model.edge) + ["token_type_ids"] * kind,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
