"""The models that both peers serve: the echo models of examples/models, and one with two outputs.

Each peer decodes and encodes tensors with its own codecs. A model checks only what no
framework could know for it: the name, datatype and rank of its input.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

# Neither peer has BF16.
DATATYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FP16 FP32 FP64 BYTES".split()  # noqa: SIM905


class Input(Protocol):
    name: str
    datatype: str
    shape: list[int]


@dataclass(frozen=True)
class Signature:
    datatype: str
    shape: list[int]
    outputs: dict[str, Callable[[Array], Array]]

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return [{"name": name, "datatype": self.datatype, "shape": self.shape} for name in names]

    def complaint(self, inputs: Sequence[Input], requested: Sequence[str]) -> str | None:
        """Says why a request does not suit the model, if it does not."""
        if [(i.name, i.datatype, len(i.shape)) for i in inputs] != [("INPUT0", self.datatype, len(self.shape))]:
            return f"the model takes one input, INPUT0, {self.datatype} {self.shape}"
        if unknown := set(requested) - set(self.outputs):
            return f"the model has no output {min(unknown)}"
        return None

    def run(self, array: Array, requested: Sequence[str]) -> dict[str, Array]:
        return {name: self.outputs[name](array) for name in requested or self.outputs}


MODELS = {f"echo-{datatype.lower()}": Signature(datatype, [-1, -1], {"OUTPUT0": np.copy}) for datatype in DATATYPES}
MODELS["echo-scalar"] = Signature("INT64", [], {"OUTPUT0": np.copy})
MODELS["two-outputs"] = Signature("FP32", [-1, 4], {"NEGATED": np.negative, "SQUARED": np.square})
