"""Writes pydantic.json: the schemas that Pydantic emits, each with a task and a valid instance.

"$(.ci/python mlserver)" runtimes/internal/generate/grammar/testdata/make_schemas.py
"""

# The linter runs without Pydantic, whose classes it then takes for Any.
# mypy: allow-subclassing-any

import datetime as dt
import enum
import json
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=120)


class Sentiment(enum.Enum):
    POSITIVE = "positive"
    NEUTRAL = "neutral"
    NEGATIVE = "negative"


class Review(BaseModel):
    sentiment: Sentiment
    confidence: float = Field(gt=0, lt=1)


class Weather(BaseModel):
    """Arguments of a tool."""

    model_config = ConfigDict(extra="forbid")
    city: str = Field(description="The city's name")
    unit: Literal["celsius", "fahrenheit"] = "celsius"


class Address(BaseModel):
    city: str
    zip_code: str = Field(pattern=r"^\d{5}$")


class Customer(BaseModel):
    name: str
    address: Address
    nickname: str | None = None


class Tags(BaseModel):
    tags: list[Annotated[str, Field(min_length=2, max_length=12)]] = Field(min_length=2, max_length=4)


class Point(BaseModel):
    label: str
    position: tuple[int, int, bool]


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Owner(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")


class Link(BaseModel):
    value: int
    next: "Link | None" = None


class Meeting(BaseModel):
    day: dt.date
    starts: dt.datetime
    lasts: dt.timedelta


class Server(BaseModel):
    id: UUID
    address: IPv4Address


class Scores(BaseModel):
    scores: dict[str, int] = Field(max_length=3)


class Answer(BaseModel):
    answer: int | str | None
    sure: bool


class Headline(BaseModel):
    headline: str = Field(min_length=10, max_length=60)


class Product(BaseModel):
    sku: str = Field(pattern=r"^[A-Z]{2,}-[0-9]+$", max_length=8)
    price: Decimal


class Greeting(BaseModel):
    größe: Literal["klein", "groß"]
    word: Literal["こんにちは", "привет", "👋"]


class Event(BaseModel):
    version: Literal[2]
    payload: Any


class Primes(RootModel[Annotated[list[Annotated[int, Field(gt=1, lt=100)]], Field(min_length=3, max_length=5)]]):
    pass


class Item(BaseModel):
    name: str
    quantity: int = Field(gt=0)


class Order(BaseModel):
    items: list[Item] = Field(max_length=2)
    paid: bool


class Reading(BaseModel):
    celsius: float = Field(ge=-89.2, le=56.7)
    votes: dict[Sentiment, bool] = Field(max_length=2)


class Bookmark(BaseModel):
    title: str
    url: HttpUrl


CASES: list[tuple[type[BaseModel], str, Any]] = [
    (Person, "Give the name and age of a person.", {"name": 'Zoë "Z" \\ 李\n', "age": 120}),
    (Review, 'Rate the review "I loved it".', {"sentiment": "positive", "confidence": 0.95}),
    (Weather, "Ask for the weather in Paris.", {"city": "Paris"}),
    (Customer, "Give a customer's name and address.", {"name": "A", "address": {"city": "B", "zip_code": "01234"}}),
    (Tags, "Give tags for a post on cooking.", {"tags": ["ab", "twelve chärs"]}),
    (Point, "Give a point with a label.", {"label": "", "position": [-1, 2**63 - 1, True]}),
    (Owner, "Describe a pet.", {"pet": {"kind": "dog", "barks": False}}),
    (Link, "Give a linked list of two numbers.", {"value": 1, "next": {"value": 2, "next": {"value": 3}}}),
    (Meeting, "Plan a meeting.", {"day": "2024-02-29", "starts": "2024-02-29T09:30:00+01:00", "lasts": "PT1H30M"}),
    (Server, "Give a server's id and address.", {"id": str(UUID(int=2**127 + 171)), "address": "192.0.2.255"}),
    (Scores, "Give the scores of two teams.", {"scores": {"red": 1, "blue": 0}}),
    (Answer, "What is 2 + 2?", {"answer": 4, "sure": True}),
    (Headline, "Write a headline about the sea.", {"headline": "Tide turns"}),
    (Product, "Give a product's code and price.", {"sku": "ABCDEF-1", "price": "19.99"}),
    (Greeting, "Pick a size and a greeting.", {"größe": "groß", "word": "👋"}),
    (Event, "Give a short log event.", {"version": 2, "payload": {"a": [1.5e-07, None, {}, []], "b": "c"}}),
    (Primes, "List a few primes.", [2, 3, 97]),
    (Order, "Order an apple.", {"items": [{"name": "apple", "quantity": 1}], "paid": False}),
    (Reading, "Give today's temperature.", {"celsius": -89.2, "votes": {"neutral": True}}),
    (Bookmark, "Give a web page's title and URL.", {"title": "T", "url": "https://example.com/a?b=c"}),
]


def main() -> None:
    lines = []
    for model, task, instance in CASES:
        model.model_validate(instance)
        case = {"name": model.__name__, "task": task, "schema": model.model_json_schema(), "instance": instance}
        lines.append(json.dumps(case, ensure_ascii=False))
    Path(__file__).with_name("pydantic.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
