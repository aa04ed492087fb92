"""Runs KServe's own Hugging Face server on loopback, once for each list of arguments in the JSON of argv[1]."""

import importlib
import json
import os
import runpy
import sys
import types
from typing import Any

import grpc
import pydantic
import uvicorn

# These are imported once, before the servers fork. kserve itself reads the arguments as it is imported.
SHARED = [
    "accelerate",
    "fastapi",
    "kubernetes",
    "pandas",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
]

# The server imports types from these, even where it has no vLLM.
VLLM_TYPES = [
    "vllm.engine.arg_utils",
    "vllm.engine.protocol",
    "vllm.entrypoints.chat_utils",
    "vllm.entrypoints.openai.chat_completion.protocol",
    "vllm.entrypoints.openai.completion.protocol",
    "vllm.entrypoints.openai.engine.protocol",
    "vllm.entrypoints.pooling.embed.protocol",
    "vllm.entrypoints.pooling.scoring.protocol",
]


class EmptyTypes(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():
            raise AttributeError(name)
        return pydantic.create_model(name)


def do_without_vllm() -> None:
    """V1 and V2 use none of those types. The OpenAI routes need more of vLLM, so the server leaves them out."""
    sys.modules.update({name: EmptyTypes(name) for name in VLLM_TYPES})


def listen_on_loopback() -> None:
    """The server has no setting for its address, and would listen on every interface."""
    configure, make_server = uvicorn.Config, grpc.aio.server

    def make_loopback_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
        return server

    uvicorn.Config = lambda *args, **kwargs: configure(*args, **kwargs | {"host": "127.0.0.1"})
    grpc.aio.server = make_loopback_server


def main() -> None:
    for name in SHARED:
        importlib.import_module(name)
    # The server's source lies in Go's module cache, which must not change.
    sys.dont_write_bytecode = True
    do_without_vllm()
    listen_on_loopback()
    for arguments in json.loads(sys.argv[1]):
        if os.fork() == 0:
            sys.argv[1:] = arguments
            runpy.run_module("huggingfaceserver", run_name="__main__")
            return
    os.wait()


if __name__ == "__main__":
    main()
