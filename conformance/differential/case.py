"""What every task hands to the runner."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from draw import Options

# A reply's tensors by name, flat.
Outputs = dict[str, list[Any]]


def pipeline_results(outputs: Outputs) -> list[Any]:
    return [json.loads(element) for element in outputs["output"]]


@dataclass
class Case:
    inputs: dict[str, list[str]]
    parameters: Options
    # The library's model, loaded from the saved folder, and its answer.
    model: torch.nn.Module
    answer: Callable[[], Any]
    # Puts the server's reply in the answer's form.
    read: Callable[[Outputs], Any] = pipeline_results


def write_settings(folder: Path, **extra: Any) -> None:
    (folder / "model-settings.json").write_text(json.dumps({"name": folder.name, "parameters": {"extra": extra}}))
