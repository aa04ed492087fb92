"""Prints the keys that sentence-transformers reads from, or writes to, each of its files.

TestTablesCoverSentenceTransformers runs it in the reference environment.
"""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from typing import Any

from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.model import BaseModel
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer import modules
from sentence_transformers.util import decorators


def nodes(*owners: Any) -> Iterator[ast.AST]:
    for owner in owners:
        yield from ast.walk(ast.parse(textwrap.dedent(inspect.getsource(owner))))


def texts(expressions: list[Any]) -> set[str]:
    return {item.value for item in expressions if isinstance(item, ast.Constant) and isinstance(item.value, str)}


def keys_of(variable: str, *owners: Any) -> set[str]:
    """Finds variable["key"], variable.get("key") and "key" in variable."""
    found: list[Any] = []
    for node in nodes(*owners):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == variable:
            found.append(node.slice)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in (f"{variable}.get", f"{variable}.pop"):
            found.append(node.args[0])
        elif isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) == variable:
            found.append(node.left)
    return texts(found)


def dict_keys(*owners: Any) -> set[str]:
    """Finds the keys of the dictionaries that are spelled out, but not of those within them."""
    literals = [node for node in nodes(*owners) if isinstance(node, ast.Dict)]
    inner = {id(value) for literal in literals for value in literal.values}
    return texts([key for literal in literals if id(literal) not in inner for key in literal.keys])


def module_keys(module: Any) -> set[str]:
    arguments = set(inspect.signature(module.__init__).parameters) - {"self"}
    return arguments | set(module.config_keys) | set(module.config_key_renames)


def main() -> None:
    classes: list[Any] = [BaseModel, SentenceTransformer, CrossEncoder]
    writers = [model._get_model_config for model in classes]
    renamer = decorators.transformer_kwargs_decorator
    pooling: Any = inspect.getmodule(modules.Pooling)
    tables = {
        "modules.json": keys_of("module_config", BaseModel) | dict_keys(BaseModel.save),
        "config_sentence_transformers.json": keys_of("model_config", *classes)
        | keys_of("config", BaseModel._get_model_type, *writers)
        | dict_keys(*writers),
        "Transformer": module_keys(modules.Transformer) | dict_keys(renamer) | keys_of("kwargs", renamer),
        "LogitScore": module_keys(LogitScore),
        "Pooling": module_keys(modules.Pooling) | set(pooling._LEGACY_POOLING_MODE_KWARGS),
    } | {name: module_keys(getattr(modules, name)) for name in ["Dense", "Normalize", "LayerNorm", "Dropout"]}
    print(json.dumps({name: sorted(keys) for name, keys in tables.items()}))


if __name__ == "__main__":
    main()
