"""A FLAN-T5 endpoint on transformers. ../flan-t5-hooks is the same on ortserve's engine."""

from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

DEFAULTS = {"max_new_tokens": 128, "do_sample": False, "num_beams": 1}


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer = AutoTokenizer.from_pretrained(path)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(path).to(self.device).eval()

    def __call__(self, data: dict[str, Any]) -> dict[str, list[str]]:
        texts = data.get("inputs") or data.get("input") or data.get("texts")
        if not texts:
            raise ValueError("send inputs, input or texts")
        batch = self.tokenizer(
            texts if isinstance(texts, list) else [texts], padding=True, truncation=True, return_tensors="pt"
        )
        with torch.inference_mode():
            ids = self.model.generate(**batch.to(self.device), **DEFAULTS | (data.get("parameters") or {}))
        return {
            "outputs": self.tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        }
