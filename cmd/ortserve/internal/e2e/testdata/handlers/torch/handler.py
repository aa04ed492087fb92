"""Classifies with whatever torch and transformers the interpreter has."""

from typing import Any

from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.classify = pipeline("text-classification", model=path, device="cpu")

    def __call__(self, data: dict[str, Any]) -> Any:
        return self.classify(data.pop("inputs", data), **data.get("parameters", {}))
