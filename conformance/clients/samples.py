"""What the clients' tests send, and where."""

import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HTTP_ADDRESS = os.environ["SERVER_HTTP"]
GRPC_ADDRESS = os.environ["SERVER_GRPC"]


def _integers(dtype: type[np.integer]) -> NDArray[np.generic]:
    limits = np.iinfo(dtype)
    return np.array([[limits.min, 0, 1], [limits.max - 1, limits.max, 7]], dtype)


def _floats(dtype: type[np.floating]) -> NDArray[np.generic]:
    limits = np.finfo(dtype)
    return np.array([[limits.min, 0.1, -1.5], [limits.max, limits.smallest_subnormal, 1 / 3]], dtype)


def texts(*values: str) -> NDArray[np.object_]:
    return np.array([value.encode() for value in values], np.object_)


def decoded(array: NDArray[np.object_]) -> list[str]:
    """The elements of a BYTES output, which clients give as text or as bytes."""
    return [value.decode() if isinstance(value, bytes) else str(value) for value in array.flat]


# The extremes of each datatype, for the model echo-DATATYPE.
EXTREMES = {
    "BOOL": np.array([[True, False, True], [False, False, True]]),
    "UINT8": _integers(np.uint8),
    "UINT16": _integers(np.uint16),
    "UINT32": _integers(np.uint32),
    "UINT64": _integers(np.uint64),
    "INT8": _integers(np.int8),
    "INT16": _integers(np.int16),
    "INT32": _integers(np.int32),
    "INT64": _integers(np.int64),
    "FP16": _floats(np.float16),
    "FP32": _floats(np.float32),
    "FP64": _floats(np.float64),
    "BYTES": texts("", "plain", 'a "quote"\n', "é", "日本語", "🙂").reshape(2, 3),
}

# The first flower of each species in Fisher's data.
FLOWERS = np.array([[5.1, 3.5, 1.4, 0.2], [7.0, 3.2, 4.7, 1.4], [6.3, 3.3, 6.0, 2.5]], np.float32)
SPECIES = [0, 1, 2]


def reference(model: str) -> tuple[list[str], dict[str, int | bool], list[str]]:
    """Prompts, parameters, and the texts that transformers generates from them with a tiny model."""
    folder = Path(__file__).parents[2] / "runtimes/huggingface/testdata/tiny" / model
    cases = json.loads((folder / "expected.json").read_text())
    parameters = {"max_new_tokens": max(len(case["tokens"]) for case in cases), "return_full_text": False}
    return [case["prompt"] for case in cases], parameters, [case["text"] for case in cases]


def assert_same(got: NDArray[np.generic], want: NDArray[np.generic]) -> None:
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype == np.object_:
        assert decoded(got.astype(np.object_)) == decoded(want.astype(np.object_))
    else:
        assert got.tobytes() == want.tobytes()
