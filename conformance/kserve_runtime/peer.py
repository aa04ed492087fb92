"""Runs KServe's own Hugging Face server on loopback, once for each list of arguments in the JSON of argv[1]."""

import importlib
import json
import os
import runpy
import sys
import types
from typing import Any

import pydantic
from kserve_loopback import listen_on_loopback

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
