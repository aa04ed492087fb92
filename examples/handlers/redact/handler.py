"""Keeps e-mail addresses and long numbers out of the model and out of its replies."""

import re
from typing import Any

EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
NUMBER = re.compile(r"\+?\d(?:[ .-]?\d){8,}")
# Neither pattern reaches across white space that follows anything but a digit.
SETTLED = re.compile(r".*\D\s", re.DOTALL)


def redact(value: Any) -> Any:
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    return NUMBER.sub("[number]", EMAIL.sub("[email]", value)) if isinstance(value, str) else value


def preprocess(request: dict[str, Any]) -> dict[str, Any]:
    for key in request.keys() & {"inputs", "messages"}:
        request[key] = redact(request[key])
    request["held"] = ""
    return request


def on_chunk(text: str, request: dict[str, Any]) -> Any:
    """Holds back what may be the start of a secret. An empty text marks the end."""
    pending = request["held"] + text
    settled = SETTLED.match(pending)
    end = len(pending) if not text else settled.end() if settled else 0
    request["held"] = pending[end:]
    return redact(pending[:end])
