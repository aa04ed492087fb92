"""The server under test, and what transformers answers on its models."""

import json
import os
from pathlib import Path
from typing import Any

URL = os.environ["SERVER_URL"]
TESTDATA = Path(__file__).parent.parent
ENCODERS = TESTDATA / "../../../../../runtimes/huggingface/testdata/encoders"
GENERATORS = ["distilgpt2", "flan-t5-small"]
NEW_TOKENS = 12


def generation(model: str) -> Any:
    return json.loads((TESTDATA / "logprobs" / f"{model}.json").read_text())[0]


def encoder_cases(model: str) -> Any:
    tiny = ENCODERS / "tiny" / model / "expected.json"
    return json.loads((tiny if tiny.exists() else ENCODERS / "real" / f"{model}.json").read_text())
