"""Prints the keys that the installed transformers reads from generation_config.json."""

import inspect
import json
import re

from transformers import GenerationConfig

read = re.findall(r"""kwargs\.(?:pop|get)\(\s*["'](\w+)""", inspect.getsource(GenerationConfig.__init__))
print(json.dumps({"generation_config.json": sorted({*read, *GenerationConfig().to_dict()})}))
