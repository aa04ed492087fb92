"""Turns texts into token ids, padded to the longest in their request."""

from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils
from tokenizers import Tokenizer


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_file(str(Path(__file__).with_name("tokenizer.json")))

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.tokenize(request) for request in requests]

    def tokenize(self, request: Any) -> Any:
        texts = pb_utils.get_input_tensor_by_name(request, "text").as_numpy()
        rows = self.tokenizer.encode_batch([text.decode() for text in texts.ravel()])
        ids = pb_utils.Tensor("input_ids", np.array([row.ids for row in rows], np.int64))
        mask = pb_utils.Tensor("attention_mask", np.array([row.attention_mask for row in rows], np.int64))
        return pb_utils.InferenceResponse([ids, mask])
