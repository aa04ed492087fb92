"""What each framework is asked, and what it must get: the lines of make_scripted.py, and transformers' answers."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pydantic
import pytest

URL, KEY = os.environ["SERVER_URL"], os.environ["SERVER_KEY"]
V1 = URL + "/v1"
CHAT, EMBEDDER, RANKER = "scripted", "embedder", "ranker"

INSTRUCTIONS, THOUGHT = "Be brief.", "Let me see."
HELLO, GREETING = "Hello", "Good day to you."
QUESTION, ANSWER = "Should Ada take an umbrella?", "Ada needs no umbrella."
NEWS = "It is sunny in Lisbon."


class Forecast(pydantic.BaseModel):  # type: ignore[misc]
    """The weather in a city."""

    city: str
    sky: str


FORECAST = Forecast(city="Lisbon", sky="sunny")

calls: list[tuple[str, str]] = []


def find_home(person: str) -> str:
    """Finds the city where a person lives."""
    calls.append(("find_home", person))
    return {"Ada": "Lisbon"}[person]


def read_sky(city: str) -> str:
    """Tells what the sky over a city is like."""
    calls.append(("read_sky", city))
    return {"Lisbon": "sunny"}[city]


def file_report(tags: set[str], link: pydantic.AnyUrl, hours: int | None = None) -> str:
    """Files a report. The model never does, but this schema must not fail the chat."""
    raise AssertionError(f"file_report was called with {tags}, {link} and {hours}")


TOOLS = [find_home, read_sky]
# For the clients that leave the loop to their caller.
FUNCTIONS = [
    {"name": tool.__name__, "description": tool.__doc__, "parameters": pydantic.TypeAdapter(tool).json_schema()}
    for tool in [*TOOLS, file_report]
]


def run_tool(name: str, arguments: str) -> str:
    return {"find_home": find_home, "read_sky": read_sky}[name](*json.loads(arguments).values())


STORED = Path(__file__).parent / "../../../../../../runtimes/huggingface/testdata/encoders/real"
_embedded = json.loads((STORED / "all-MiniLM-L6-v2.json").read_text())[0]
_ranked = json.loads((STORED / "ms-marco-MiniLM-L6-v2.json").read_text())[0]
# The last text and one document are longer than the models' limits, as a framework's chunks often are.
_kept = [0, 2, -1]
TEXTS = [_embedded["inputs"]["text_inputs"][i] for i in _kept]
QUERY, DOCUMENTS = _ranked["inputs"]["query"][0], _ranked["inputs"]["texts"]
TOP = 3


def check_vectors(vectors: Sequence[Sequence[float]]) -> None:
    assert list(vectors) == [pytest.approx(_embedded["output"][i], abs=1e-4) for i in _kept]


def check_ranking(scores: Iterable[tuple[int, float]]) -> None:
    best = [(entry["index"], 1 / (1 + math.exp(-entry["score"]))) for entry in _ranked["output"][:TOP]]
    assert list(scores) == [(index, pytest.approx(score, abs=1e-4)) for index, score in best]
