"""The module triton_python_backend_utils, as far as a model that answers each request by itself needs it."""

from __future__ import annotations

import atexit
import base64
import inspect
import json
import struct
import sys
import types
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from ortserve import reject

Array = Any

# In the order of Triton's numbers for them, which start at 1.
_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "FP16": np.float16,
    "FP32": np.float32,
    "FP64": np.float64,
    "BYTES": np.object_,
}
TRITON_STRING_TO_NUMPY = {"TYPE_" + name.replace("BYTES", "STRING"): dtype for name, dtype in _DTYPES.items()}

_CALL_A_STEP = "make the other model a step of an ensemble"
_UNSUPPORTED = {
    "InferenceRequest": _CALL_A_STEP,
    "load_model": _CALL_A_STEP,
    "unload_model": _CALL_A_STEP,
    "is_model_ready": _CALL_A_STEP,
    "MetricFamily": "remove the model's own metrics",
}


def __getattr__(name: str) -> NoReturn:
    advice = _UNSUPPORTED.get(name, "ortserve's reference on ensembles lists what is")
    raise AttributeError(f"triton_python_backend_utils.{name} is not supported; {advice}")


class TritonModelException(Exception):
    def message(self) -> str:
        return str(self)


class TritonError:
    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = range(8)

    def __init__(self, message: str, code: int = INTERNAL) -> None:
        self._message, self._code = str(message), code

    def message(self) -> str:
        return self._message

    def code(self) -> int:
        return self._code


_STATUSES = {
    TritonError.NOT_FOUND: 404,
    TritonError.INVALID_ARG: 400,
    TritonError.UNAVAILABLE: 503,
    TritonError.UNSUPPORTED: 501,
    TritonError.ALREADY_EXISTS: 400,
    TritonError.CANCELLED: 400,
}


class Logger:
    INFO, WARNING, ERROR, VERBOSE = range(4)

    @staticmethod
    def log(message: str, level: int = INFO) -> None:
        if level != Logger.VERBOSE:
            print(message, file=sys.stderr)

    log_info = log_warn = log_error = log

    @staticmethod
    def log_verbose(message: str) -> None:
        Logger.log(message, Logger.VERBOSE)


def _datatype(dtype: Any) -> str:
    if np.dtype(dtype).kind in "OS":
        return "BYTES"
    for name, known in _DTYPES.items():
        if np.dtype(dtype) == known:
            return name
    raise TritonModelException(f"a tensor cannot have the dtype {dtype}; for text, use dtype=object")


class Tensor:
    def __init__(self, name: str, array: Array) -> None:
        self._name, self._array, self._datatype = name, array, _datatype(array.dtype)

    @staticmethod
    def from_dlpack(_name: str, _tensor: Any) -> NoReturn:
        raise TritonModelException("Tensor.from_dlpack is not supported; give Tensor a NumPy array")

    def to_dlpack(self) -> NoReturn:
        raise TritonModelException("Tensor.to_dlpack is not supported; use as_numpy")

    def name(self) -> str:
        return self._name

    def as_numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def triton_dtype(self) -> int:
        return numpy_to_triton_type(self._array.dtype)

    def is_cpu(self) -> bool:
        return True


class InferenceResponse:
    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self._tensors, self._error, self._parameters = list(output_tensors), error, dict(parameters or {})
        if not all(isinstance(tensor, Tensor) for tensor in self._tensors):
            raise TritonModelException("output_tensors must be a list of Tensor")
        if not all(isinstance(value, (bool, int, str)) for value in self._parameters.values()):
            raise TritonModelException("a response's parameters must be booleans, integers or strings")

    def output_tensors(self) -> list[Tensor]:
        return self._tensors

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return json.dumps(self._parameters)


class _Request:
    def __init__(self, sent: dict[str, Any]) -> None:
        self._sent, self._inputs = sent, [_decode(tensor) for tensor in sent["inputs"]]

    def inputs(self) -> list[Tensor]:
        return self._inputs

    def request_id(self) -> str:
        return str(self._sent["id"])

    def requested_output_names(self) -> list[str]:
        return list(self._sent["outputs"])

    def parameters(self) -> str:
        given = self._sent["parameters"] or {}
        return json.dumps({key: value for key, value in given.items() if key != "binary_data_output"})

    def correlation_id(self) -> int:
        return 0

    def flags(self) -> int:
        return 0

    def is_cancelled(self) -> bool:
        return False


def get_input_tensor_by_name(request: _Request, name: str) -> Tensor | None:
    return next((tensor for tensor in request.inputs() if tensor.name() == name), None)


def get_output_tensor_by_name(response: InferenceResponse, name: str) -> Tensor | None:
    return next((tensor for tensor in response.output_tensors() if tensor.name() == name), None)


def get_input_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((tensor for tensor in model_config["input"] if tensor["name"] == name), None)


def get_output_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((tensor for tensor in model_config["output"] if tensor["name"] == name), None)


def using_decoupled_model_transaction_policy(_model_config: dict[str, Any]) -> bool:
    return False


def triton_string_to_numpy(name: str) -> Any:
    return TRITON_STRING_TO_NUMPY[name]


def triton_to_numpy_type(number: int) -> Any:
    return list(_DTYPES.values())[number - 1]


def numpy_to_triton_type(dtype: Any) -> int:
    return list(_DTYPES).index(_datatype(dtype)) + 1


def _decode(tensor: dict[str, Any]) -> Tensor:
    data = base64.b64decode(tensor["data"] or "")
    if tensor["datatype"] == "BYTES":
        elements, end = [], 0
        while end < len(data):
            start = end + 4
            end = start + struct.unpack_from("<I", data, end)[0]
            elements.append(data[start:end])
        array = np.array(elements, dtype=object)
    else:
        array = np.frombuffer(bytearray(data), _DTYPES[tensor["datatype"]])
    return Tensor(tensor["name"], array.reshape(tensor["shape"]))


def _encode(tensor: Tensor) -> dict[str, Any]:
    array = tensor.as_numpy()
    if tensor._datatype == "BYTES":
        elements = (item if isinstance(item, bytes) else str(item).encode() for item in array.ravel().tolist())
        data = b"".join(struct.pack("<I", len(element)) + element for element in elements)
    else:
        data = array.tobytes()
    text = base64.b64encode(data).decode()
    return {"name": tensor.name(), "datatype": tensor._datatype, "shape": tensor.shape(), "data": text}


def _reply(responses: Any, outputs: list[str]) -> dict[str, Any]:
    if not isinstance(responses, list) or len(responses) != 1 or not isinstance(responses[0], InferenceResponse):
        raise TypeError("execute must return a list with one InferenceResponse for each request")
    response = responses[0]
    if (error := response.error()) is not None:
        error = error if isinstance(error, TritonError) else TritonError(error)
        reject(_STATUSES.get(error.code(), 500), error.message())
    tensors = [_encode(tensor) for tensor in response.output_tensors() if tensor.name() in outputs]
    return {"outputs": tensors, "parameters": response._parameters}


def _serve(module: types.ModuleType, arguments: dict[str, str]) -> Callable[[dict[str, Any]], Any]:
    """Builds the module's class, and returns the function that the server calls."""
    config = json.loads(arguments["model_config"])
    for tensor in config["input"] + config["output"]:
        if tensor["data_type"] not in TRITON_STRING_TO_NUMPY:
            raise TypeError(f"NumPy has no {tensor['data_type']}; give {tensor['name']} another data_type")
    if not hasattr(getattr(module, "TritonPythonModel", None), "execute"):
        raise TypeError("it must define the class TritonPythonModel, with a method execute")
    model = module.TritonPythonModel()
    if hasattr(model, "initialize"):
        model.initialize(arguments)
    if hasattr(model, "finalize"):
        atexit.register(model.finalize)

    async def reply_later(responses: Awaitable[Any], outputs: list[str]) -> dict[str, Any]:
        return _reply(await responses, outputs)

    def call(sent: dict[str, Any]) -> Any:
        responses = model.execute([_Request(sent)])
        return (reply_later if inspect.isawaitable(responses) else _reply)(responses, sent["outputs"])

    return call
