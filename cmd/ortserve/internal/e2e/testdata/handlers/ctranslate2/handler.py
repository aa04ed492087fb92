"""Embeds with CTranslate2, from the weights in the folder encoder."""

from pathlib import Path
from typing import Any

import ctranslate2
from pooling import unit_mean
from tokenizers import Tokenizer


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.encoder = ctranslate2.Encoder(str(Path(path, "encoder")))
        self.tokenizer = Tokenizer.from_file(str(Path(path, "encoder", "tokenizer.json")))
        self.tokenizer.no_padding()

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        ids = [self.tokenizer.encode(text).ids for text in data["inputs"]]
        return {"embeddings": unit_mean(self.encoder.forward_batch(ids).last_hidden_state, [len(row) for row in ids])}
