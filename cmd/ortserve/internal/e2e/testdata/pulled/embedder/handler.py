from typing import Any

from ortserve import reject


def preprocess(request: dict[str, Any]) -> dict[str, Any]:
    if "secret" in request["inputs"]:
        reject(403, "not that text")
    return request
