"""Prints the keys of PEFT's adapter_config.json for LoRA."""

import dataclasses
import json

import peft

print(json.dumps({"lora": [field.name for field in dataclasses.fields(peft.LoraConfig)]}))
