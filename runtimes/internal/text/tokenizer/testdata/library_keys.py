"""Print the keys that the installed libraries read from a tokenizer's files. A Go test runs this."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import tokenizers
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

CLASSES = "GPT2 CodeGen Qwen2 Qwen3_5 GPTNeoX Cohere Roberta Deberta Llama CodeLlama Gemma Bert DistilBert MPNet T5"
CLASSES += " XLMRoberta Camembert Albert DebertaV2 RemBert Barthez BigBird Pegasus XGLM Blenderbot Whisper CLIP"
BASE, BACKEND = transformers.PreTrainedTokenizerBase, transformers.TokenizersBackend
SECTIONS = {
    "normalizer": normalizers.Normalizer,
    "pre_tokenizer": pre_tokenizers.PreTokenizer,
    "model": models.Model,
    "post_processor": processors.PostProcessor,
    "decoder": decoders.Decoder,
}
# For the components that cannot be made without arguments.
ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "Sequence": ([],),
    "Replace": ("a", "b"),
    "Split": ("a", "isolated"),
    "CharDelimiterSplit": ("a",),
    "Precompiled": (b"\4\0\0\0\0\0\0\0",),
    "BertProcessing": (("a", 0), ("b", 1)),
    "RobertaProcessing": (("a", 0), ("b", 1)),
}


def keys_read(function: Any, holders: str) -> Iterator[str]:
    """The keys that a function looks up in the dictionaries whose names match holders."""
    source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    yield from re.findall(rf"\b(?:{holders})(?:\.get\(|\.pop\(|\.setdefault\(|\[)'(\w+)'", source)
    yield from re.findall(rf"'(\w+)' (?:not )?in (?:{holders})\b", source)


def config_keys() -> set[str]:
    keys = set(BASE.SPECIAL_TOKENS_ATTRIBUTES)
    for function in transformers.AutoTokenizer.from_pretrained, BASE.from_pretrained, BASE.save_pretrained:
        keys.update(keys_read(function, "tokenizer_config"))
    keys.update(keys_read(BASE._from_pretrained, "init_kwargs"))
    builders = [BASE.__init__, BACKEND.__init__, BACKEND.convert_to_native_format, BACKEND._convert_from_sentencepiece]
    for function in builders + [getattr(transformers, name + "Tokenizer").__init__ for name in CLASSES.split()]:
        keys.update(keys_read(function, "kwargs|local_kwargs"))
        keys.update(inspect.signature(function).parameters)
    return keys - {"self", "args", "kwargs", "local_kwargs"}


def component_keys() -> set[str]:
    """Each kind of component as section.Type, and each of its fields as section.Type.field."""
    keys = set(json.loads(tokenizers.Tokenizer(models.BPE()).to_str()))
    for section, base in SECTIONS.items():
        for kind in base.__subclasses__():
            saved = json.loads(kind(*ARGUMENTS.get(kind.__name__, ())).__getstate__())
            name = f"{section}.{saved.pop('type')}"
            keys.update([name, *(f"{name}.{field}" for field in saved)])
    return keys | {f"added_tokens.{field}" for field in tokenizers.AddedToken("a").__getstate__()}


if __name__ == "__main__":
    print(json.dumps({"tokenizer_config.json": sorted(config_keys()), "tokenizer.json": sorted(component_keys())}))
