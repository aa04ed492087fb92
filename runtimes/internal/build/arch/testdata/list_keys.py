"""Prints the keys of config.json that the installed transformers reads or writes, for each table in package arch.

go test -tags integration ./runtimes/internal/build/arch
"""

import dataclasses
import importlib
import inspect
import json
import re
import sys
from typing import Any

import transformers
from transformers import cache_utils, masking_utils, modeling_rope_utils, modeling_utils
from transformers.models.auto import auto_factory, configuration_auto
from transformers.utils import generic

GENERATORS = ["bart", "gemma3", "gemma3_text", "gpt2", "granite", "llama", "ministral", "mistral", "phi3"]
GENERATORS += ["qwen2", "qwen3", "smollm3", "t5", "whisper"]
GENERATORS += ["gemma4", "gemma4_text"]
GENERATORS += ["qwen3_moe", "qwen3_5_moe", "qwen3_5_moe_text"]
GENERATORS += ["lfm2", "qwen3_5", "qwen3_5_text"]
ENCODERS = ["bart", "bert", "camembert", "distilbert", "roberta", "xlm-roberta"]
ENCODERS += ["deberta-v2", "modernbert", "mpnet", "nomic_bert"]
ENCODERS += ["gemma3_text", "granite", "llama", "ministral", "mistral", "phi3", "qwen2", "qwen3", "smollm3"]
VISION = ["clip", "convnext", "dinov2", "resnet", "siglip", "vit"]
VISION += [f"{family}_{tower}_model" for family in ("clip", "siglip") for tower in ("text", "vision")]

CONFIG = r"(?<![\w.])(?:self\.)?(?:layer_|effective_)?config"
ATTRIBUTE = rf"{CONFIG}\.(\w+)|attr\(\s*{CONFIG},\s*\"(\w+)\""
KEYWORD = r"kwargs\.(?:pop|get)\(\s*\"(\w+)\"|\"(\w+)\" in kwargs|attr\(self, \"([a-z]\w+)\"|self\.([a-z]\w+) = "
FILE_ENTRY = r"\"(\w+)\" (?:not )?in config_dict(?!\[)"
ROPE_ENTRY = r"rope_parameters(?:_dict)?(?:\.get\(|\.setdefault\(|\[)\"(\w+)\""


def find(pattern: str, *sources: Any) -> set[str]:
    """Docstrings and comments name attributes that no code reads, so they are left out."""
    text = re.sub(r'(?s:""".*?""")|# .*', "", "\n".join(inspect.getsource(source) for source in sources))
    return {match[match.lastindex or 0] for match in re.finditer(pattern, text)} - {"json"}


def is_data(config: type, name: str) -> bool:
    """Methods and class-wide tables are attributes too, but not ones that a file sets."""
    member = inspect.getattr_static(config, name, None)
    if isinstance(member, property):
        return member.fset is not None
    return not hasattr(config, name)


def declared(config: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config)} | set(config.attribute_map) | set(config().to_dict())


def family_keys(model_type: str) -> list[str]:
    config = transformers.CONFIG_MAPPING[model_type]
    base = transformers.PreTrainedConfig
    modeling = importlib.import_module(config.__module__.replace("configuration_", "modeling_"))
    read = find(ATTRIBUTE, modeling, modeling_utils, masking_utils, cache_utils, generic)
    read |= find(ATTRIBUTE, auto_factory._BaseAutoModelClass, auto_factory._get_model_class)
    read |= find(KEYWORD, base.__post_init__, config.__post_init__)
    if hasattr(config, "rope_parameters"):
        read |= find(KEYWORD, config.convert_rope_params_to_dict, config.standardize_rope_params)
    else:
        read -= {"rope_scaling", "rope_theta", "rope_parameters"}
    # A multimodal model and its text model share a file, which reads the keys of both.
    for sibling in vars(sys.modules[config.__module__]).values():
        if inspect.isclass(sibling) and sibling.__module__ == config.__module__ and sibling is not config:
            read -= declared(sibling)
    keys = {name for name in read if is_data(config, name)} | declared(config)
    keys |= find(FILE_ENTRY, base.get_config_dict, configuration_auto.AutoConfig.from_pretrained)
    return sorted(keys | set(transformers.GenerationConfig._get_default_generation_params()))


def main() -> None:
    tables = {name: family_keys(name) for name in GENERATORS + VISION}
    tables |= {f"{name} encoder": family_keys(name) for name in ENCODERS}
    tables["rope"] = sorted(
        find(ROPE_ENTRY, modeling_rope_utils) | set(modeling_rope_utils.RopeParameters.__annotations__)
    )
    print(json.dumps(tables))


if __name__ == "__main__":
    main()
