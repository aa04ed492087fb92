"""Prints, as JSON, a config.pbtxt for each field of Triton's ModelConfig that sets that field alone.

TestEveryFieldOfTritonHasAFate runs it with "$(.ci/python tritonclient)".
"""

import json
from collections.abc import Iterator
from typing import Any

from tritonclient.grpc import model_config_pb2


def texts(message: Any) -> Iterator[str]:
    for field in message.fields:
        if field.message_type is None:
            yield f"{field.name}: {field.enum_type.values[-1].name if field.enum_type else 1}"
        else:
            for inner in list(texts(field.message_type)) or [""]:
                yield f"{field.name} {{ {inner} }}"


print(json.dumps(list(texts(model_config_pb2.ModelConfig.DESCRIPTOR))))
