"""Judges texts with the jsonschema library, and writes ordinary documents that it finds valid.

    documents.py judge FILE    prints the faults of each case's texts
    documents.py write FILE    prints some documents for each case

FILE is a JSON list of cases, each with a name and a schema.
"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

DOCUMENTS, TRIES, DEPTH = 8, 40, 5
WORDS = ["The old mill by the river", "main", "A1", "Zoë's café", 'say\n"hi"', "1.2.3", "my-app", "2024", "#ff8800"]
FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T09:30:00Z",
    "duration": "PT1H30M",
    "email": "ann@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "time": "09:30:00Z",
    "uri": "https://example.com/a/b?c=d",
    "url": "https://example.com/",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "byte": "YWJj",
}


def validator(schema: Any) -> Any:
    kind = validator_for(schema, default=Draft202012Validator)
    return kind(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


class Writer:
    """Guesses at values as a person would, and leaves it to the library to say which are valid."""

    def __init__(self, root: Any) -> None:
        self.root, self.validator, self.random = root, validator(root), random.Random(1)

    def flat(self, schema: Any) -> dict[str, Any]:
        """The schema with its references and one branch of each union merged in."""
        if not isinstance(schema, dict):
            return {}
        parts, unions = [], []
        for key, value in schema.items():
            if key == "$ref":
                target = self.root
                for step in value.split("/")[1:]:
                    target = target[int(step) if isinstance(target, list) else step]
                parts.append(self.flat(target))
            elif key == "allOf":
                parts += map(self.flat, value)
            elif key in {"anyOf", "oneOf"}:
                unions.append(self.flat(self.random.choice(value)))
            else:
                parts.append({key: value})
        merged: dict[str, Any] = {}
        for key, value in (item for part in parts + unions for item in part.items()):
            if key == "properties" and key in merged:
                shared = {name: {"allOf": [merged[key][name], value[name]]} for name in value if name in merged[key]}
                merged[key] = merged[key] | value | shared
            elif key == "additionalProperties" and key in merged:
                merged[key] = {"allOf": [merged[key], value]}
            else:
                merged[key] = merged[key] + value if key == "required" and key in merged else value
        return merged

    def valid(self, schema: Any, depth: int) -> list[Any]:
        """One value, or none if no guess is right."""
        judge = self.validator.evolve(schema=schema)
        guesses = (self.guess(self.flat(schema), depth) for _ in range(3 if depth < 3 * DEPTH else 0))
        return next(([guess] for guess in guesses if judge.is_valid(guess)), [])

    def guess(self, schema: dict[str, Any], depth: int) -> Any:
        if "const" in schema or "enum" in schema:
            return self.random.choice(schema.get("enum") or [schema.get("const")])
        hints = {"properties": "object", "required": "object", "additionalProperties": "object", "items": "array"}
        hints |= {"patternProperties": "object", "minimum": "number", "maximum": "number"}
        kind = schema.get("type") or next((hints[key] for key in hints if key in schema), "string")
        match self.random.choice(kind) if isinstance(kind, list) else kind:
            case "object":
                return self.members(schema, depth)
            case "array":
                items = schema.get("prefixItems") or schema.get("items", {})
                count = max(schema.get("minItems", 0), self.random.randint(0, 2) if depth < DEPTH else 0)
                each = items if isinstance(items, list) else [items] * count
                return [value for item in each for value in self.valid(item, depth + 1)]
            case "string":
                return FORMATS.get(schema.get("format", "")) or self.random.choice(WORDS)
            case "integer":
                return math.ceil(schema.get("minimum", 0)) + self.random.choice([0, 1, 42])
            case "number":
                return round(schema.get("minimum", 0) + self.random.choice([1, 0.5, 19.99]), 2)
            case "boolean":
                return self.random.random() < 0.5
        return None

    def members(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        required, properties = schema.get("required", []), schema.get("properties", {})
        chance = min(0.7, 6 / (len(properties) + 1)) if depth < DEPTH else 0
        wanted = {
            name: value for name, value in properties.items() if name in required or self.random.random() < chance
        }
        others = schema.get("additionalProperties", {})
        wanted |= {name: others for name in required if name not in wanted}
        if others and "patternProperties" not in schema and depth < DEPTH:
            wanted["extra"] = others
        return {name: value for name, member in wanted.items() for value in self.valid(member, depth + 1)}


def write(case: dict[str, Any]) -> list[str]:
    writer, documents = Writer(case["schema"]), list[str]()
    for _ in range(TRIES):
        for value in writer.valid(case["schema"], 0):
            documents.append(json.dumps(value, ensure_ascii=False, indent=2 if len(documents) % 2 else None))
        if len(documents) == DOCUMENTS:
            break
    return documents


def judge(case: dict[str, Any]) -> list[str]:
    check = validator(case["schema"])
    errors = (error for text in case["texts"] for error in check.iter_errors(json.loads(text)))
    return [f"{error.json_path}: {error.message[:300]}" for error in errors]


if __name__ == "__main__":
    command = {"judge": judge, "write": write}[sys.argv[1]]
    print(json.dumps({case["name"]: command(case) for case in json.loads(Path(sys.argv[2]).read_bytes())}))
