"""Runs one handler.py, or Triton's model.py, for ortserve, on the standard library of Python 3.9 or later.

Messages arrive on descriptor 3 and leave on 4, so that the handler may print.
Each is a line, "WORD SIZE", and then SIZE bytes of JSON. The first one describes
the handler; each later one names a function and lists its arguments.
"""

from __future__ import annotations

import ast
import asyncio
import base64
import dataclasses
import datetime
import enum
import faulthandler
import inspect
import json
import linecache
import math
import os
import signal
import sys
import threading
import traceback
import types
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

HOOKS = {"preprocess": ["request"], "postprocess": ["outputs", "request"], "on_chunk": ["text", "request"]}
ENDPOINT = "EndpointHandler"


class Rejection(BaseException):
    """Not an Exception, so that it passes through a handler's `except Exception`."""


def reject(status: int, message: str) -> NoReturn:
    """Ends the request with this HTTP status and message."""
    if not isinstance(status, int) or not 400 <= status <= 599:
        raise ValueError(f"reject: the status must be from 400 to 599, not {status!r}")
    raise Rejection(int(status), str(message))


def simplify(value: Any) -> Any:
    """Converts what the json module cannot write: arrays, tensors, dataclasses and the like."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, uuid.UUID):
        return str(value)
    raise TypeError(f"the value holds a {type(value).__name__}, which JSON cannot carry")


def finite(value: Any) -> Any:
    """Spells NaN and the infinities as the server's REST replies do."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [finite(item) for item in value]
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    return finite(simplify(value))


ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=simplify)


def encode(value: Any) -> bytes:
    try:
        text = ENCODER.encode(value)
    except ValueError:
        text = ENCODER.encode(finite(value))
    return text.encode(errors="replace")


def load(start: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    """Runs the source that the model was loaded with, whatever the file holds by now."""
    helpers = types.ModuleType("ortserve")
    helpers.__dict__["reject"] = reject
    module = types.ModuleType(Path(start["file"]).stem)
    module.__file__ = str(Path.cwd() / start["file"])
    sys.modules.update({"ortserve": helpers, module.__name__: module})
    if triton := start.get("triton"):
        backend = sys.modules["triton_python_backend_utils"] = types.ModuleType("triton_python_backend_utils")
        exec(compile(triton["backend"], "<ortserve>", "exec", dont_inherit=True), backend.__dict__)
        sys.path.append(triton["arguments"]["model_repository"])
    sys.path.insert(0, str(Path.cwd()))
    source = base64.b64decode(start["source"])
    lines = source.decode(errors="replace").splitlines(keepends=True)
    linecache.cache[module.__file__] = (len(source), None, lines, module.__file__)
    exec(compile(source, module.__file__, "exec", dont_inherit=True), module.__dict__)

    if triton:
        return {ENDPOINT: backend._serve(module, triton["arguments"])}
    if start["model_dir"]:
        if not hasattr(module, ENDPOINT):
            raise TypeError(f"it defines neither {ENDPOINT} nor any of {', '.join(HOOKS)}")
        endpoint = getattr(module, ENDPOINT)(start["model_dir"])
        if not callable(endpoint):
            raise TypeError(f"{ENDPOINT} has no __call__")
        return {ENDPOINT: endpoint}
    hooks = {name: getattr(module, name) for name in HOOKS if hasattr(module, name)}
    for name, hook in hooks.items():
        try:
            inspect.signature(hook).bind(*HOOKS[name])
        except TypeError:
            raise TypeError(f"{name} must be a function that takes ({', '.join(HOOKS[name])})") from None
    # The server looks among the rest for a misspelt hook.
    unused = {name: vars(module).get(name) for name in unused_names(source)}
    return {name: value for name, value in unused.items() if callable(value) and not inspect.isclass(value)} | hooks


def unused_names(source: bytes) -> list[str]:
    """The names that the source defines or imports, and never reads."""
    bound: set[str] = set()
    read: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.Name):
            (bound if isinstance(node.ctx, ast.Store) else read).add(node.id)
    return sorted(bound - read)


def own_name(filename: str | None, folder: Path) -> str | None:
    """The name of a file of the handler's, or None for a library's."""
    path = Path(filename or "")
    return str(path.relative_to(folder)) if folder in path.parents and "site-packages" not in path.parts else None


def describe(error: BaseException, file: Path, function: Any = None) -> str:
    """Names the last line of the handler's own that ran, or else the function's first."""
    folder, place = file.parent, file.name
    if (code := getattr(function, "__code__", None)) and code.co_filename != "<ortserve>":
        place = f"{own_name(code.co_filename, folder) or code.co_filename}:{code.co_firstlineno}"
    for frame in traceback.extract_tb(error.__traceback__):
        if name := own_name(frame.filename, folder):
            place = f"{name}:{frame.lineno}: in {frame.name}"
    cause = str(error)
    if isinstance(error, SyntaxError) and (name := own_name(error.filename, folder)):
        place, cause = f"{name}:{error.lineno}", error.msg
    if isinstance(error, ModuleNotFoundError):
        cause += f" in {sys.executable}; add its package to requirements.txt, or name another interpreter with --python"
    return f"{place}: {type(error).__name__}: {cause[:2000]}"


def print_places(kind: type[BaseException], _error: object, trace: types.TracebackType | None) -> None:
    """Prints a traceback without its message and its lines of source, which may quote a prompt."""
    places = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in traceback.extract_tb(trace)
    ]
    ending = f"{kind.__name__}: may quote the request, so only --log-input-errors shows it"
    print("Traceback (most recent call last):", *places, ending, sep="\n", file=sys.stderr)


def hide_messages(loop: asyncio.AbstractEventLoop) -> None:
    """Covers each way by which Python reports an exception that nothing has caught."""

    def report(error: BaseException | None) -> None:
        if error is not None:
            print_places(type(error), error, error.__traceback__)

    sys.excepthook = print_places
    sys.unraisablehook = lambda event: report(event.exc_value)
    threading.excepthook = lambda event: report(event.exc_value)
    loop.set_exception_handler(lambda _, context: report(context.get("exception")))


def attempt(work: Callable[[], Any], file: Path, function: Any = None) -> tuple[str, bytes]:
    try:
        return "value", encode(work())
    except Rejection as rejection:
        return "rejection", encode({"status": rejection.args[0], "message": rejection.args[1]})
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            raise
        # Python would print the message itself.
        sys.excepthook(SystemExit, ending, ending.__traceback__)
        sys.exit(1)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return "failure", encode(describe(error, file, function))


def receive(requests: BinaryIO) -> tuple[str, bytes]:
    header = requests.readline()
    if not header:
        sys.exit()
    word, size = header.split()
    return word.decode(), requests.read(int(size))


def send(replies: BinaryIO, word: str, payload: bytes) -> None:
    replies.write(b"%s %d\n" % (word.encode(), len(payload)))
    replies.write(payload)
    replies.flush()


def main() -> None:
    os.set_inheritable(3, False)
    os.set_inheritable(4, False)
    requests, replies = os.fdopen(3, "rb"), os.fdopen(4, "wb")
    # The server asks where a call is stuck before it gives the worker up.
    faulthandler.register(signal.SIGUSR1, file=replies, all_threads=False)
    faulthandler.enable()
    description = json.loads(receive(requests)[1])
    file = Path.cwd() / description["file"]
    functions: dict[str, Callable[..., Any]] = {}
    loop = asyncio.new_event_loop()

    def start() -> list[str]:
        functions.update(load(description))
        if not description["log_input_errors"]:
            hide_messages(loop)
        return list(functions)

    def call(name: str, payload: bytes) -> Any:
        arguments = json.loads(payload)
        value = functions[name](*arguments)
        if inspect.iscoroutine(value):
            value = loop.run_until_complete(value)
        return [value, arguments[-1]] if name == "on_chunk" else value

    send(replies, *attempt(start, file))
    while True:
        name, payload = receive(requests)
        send(replies, *attempt(partial(call, name, payload), file, functions[name]))


if __name__ == "__main__":
    main()
