"""Names each row's best class, or answers "unsure" below the request's min_score."""

import json
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        labels = json.loads(args["model_config"])["parameters"]["labels"]["string_value"]
        self.labels = np.array(labels.split(","), object)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.label(request) for request in requests]

    def label(self, request: Any) -> Any:
        logits = pb_utils.get_input_tensor_by_name(request, "logits").as_numpy()
        scores = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1, keepdims=True)
        labels = self.labels[logits.argmax(axis=1, keepdims=True)]
        labels[scores < float(json.loads(request.parameters()).get("min_score", 0))] = "unsure"
        return pb_utils.InferenceResponse([pb_utils.Tensor("label", labels), pb_utils.Tensor("score", scores)])
