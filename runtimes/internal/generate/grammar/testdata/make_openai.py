"""Writes openai.json: what OpenAI's SDK sends for Pydantic's less common types, each with a valid instance.

"$(.ci/python openai)" runtimes/internal/generate/grammar/testdata/make_openai.py
"""

# The linter runs without Pydantic, whose classes it then takes for Any.
# mypy: allow-subclassing-any

import json
from decimal import Decimal
from pathlib import Path
from re import Pattern
from typing import Annotated, Any, Literal

from make_schemas import Cat, Dog, Link, Sentiment
from openai import pydantic_function_tool
from pydantic import AnyUrl, Base64Str, BaseModel, Field, IPvAnyNetwork, SecretStr


class Invoice(BaseModel):
    total: Decimal = Field(max_digits=5, decimal_places=2)
    boxes: int = Field(multiple_of=12, gt=0)


class Moods(BaseModel):
    moods: set[Sentiment]
    tags: set[str]
    main: Sentiment = Field(description="A reference with a sibling")


class Kennel(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    chain: Link | None = None


class Connection(BaseModel):
    address: AnyUrl
    password: SecretStr
    network: IPvAnyNetwork
    key: Base64Str
    filter: Pattern[str]


class Counts(BaseModel):
    counts: dict[Annotated[str, Field(pattern=r"^\w+$")], int]
    level: Literal[1, "high"] | None


CONNECTION = {"address": "postgres://ann@db:5432/shop", "password": "", "network": "192.0.2.0/24"}
CASES: list[tuple[type[BaseModel], Any]] = [
    (Invoice, {"total": "199.99", "boxes": 144}),
    (Moods, {"moods": ["negative", "positive"], "tags": ["calm", "cold"], "main": "neutral"}),
    (Kennel, {"pets": [{"kind": "cat", "lives": 9}], "chain": {"value": 1, "next": None}}),
    (Connection, CONNECTION | {"key": "YWJj", "filter": "^a.*b$"}),
    (Counts, {"counts": {"a_1": 2}, "level": "high"}),
]


def main() -> None:
    lines = []
    for model, instance in CASES:
        model.model_validate(instance)
        schema = pydantic_function_tool(model)["function"]["parameters"]
        lines.append(json.dumps({"name": model.__name__, "schema": schema, "instance": instance}))
    Path(__file__).with_name("openai.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
