"""Prints, as JSON, the families' published chat templates and what apply_chat_template makes of some chats with each.

The templates are not ours to commit. They come from the trl package and from huggingface.co.
"""

import ast
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from transformers.utils.chat_template_utils import render_jinja_template

TRL = "1.21.0"
GRANITE = ("ibm-granite/granite-3.3-2b-instruct", "707f574c62054322f6b5b04b6d075f0a8f05e0f0")
# Each pattern takes every revision of a template, but those that trl has changed for training.
FAMILIES = {
    "hermes": ["qwen2_5", "qwen2_5_v2", "qwen3", "qwen3_v2", "qwen3_*_2507*", "smollm3*"],
    "qwen3.5": ["qwen3_5_*", "qwen3_6*", "qwen3_8*", "qwen3_coder*"],
    "gemma4": ["gemma4*"],
    "lfm2": ["lfm2", "lfm2_v?", "lfm2_2_5", "lfm2_2_5_v?"],
    "mistral": ["mistral_7b_v0_3", "mistral_nemo", "mistral_medium_3_5*"],
    "llama3": ["llama3_1", "llama3_2"],
    "phi4-mini": ["phi4_mini"],
    "": ["smollm2", "gemma3", "llama3", "phi3_5", "mistral"],
}
DECLARED = {"qwen3": "hermes", "qwen3_5": "qwen3.5", "gemma4": "gemma4", "lfm2_2_5_v3": "lfm2", "llama3": "llama3"}

PROPERTIES = {
    "days": {"type": "integer", "description": "How many"},
    "exact": {"type": "boolean"},
    "hours": {"type": "array", "items": {"type": "object", "properties": {"at": {"type": "number"}}}},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "town": {"type": "string", "enum": ["Köln", "12"]},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["town"]}
TOOLS = [
    {"type": "function", "function": {"name": "rain", "description": "It's <wet>", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "now", "description": "", "parameters": {"type": "object"}}},
]
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = {"role": "user", "content": "Is Köln wet?"}
ARGUMENTS = {"town": "Köln", "days": 2, "exact": True, "hours": [{"at": 1.5}], "note": 'a "b"\nc\\d'}
CALLED = {
    "role": "assistant",
    "content": "",
    "reasoning_content": "Look.",
    "thinking": "Look.",
    "tool_calls": [{"id": "abcdefghi", "type": "function", "function": {"name": "rain", "arguments": ARGUMENTS}}],
}
RESULT = {"role": "tool", "tool_call_id": "abcdefghi", "content": "3 mm"}
ANSWER = {"role": "assistant", "content": "Yes."}
CHATS: list[dict[str, Any]] = [
    {"messages": [QUESTION]},
    {"messages": [SYSTEM, QUESTION, ANSWER, QUESTION], "variables": {"enable_thinking": True, "thinking": True}},
    {"messages": [QUESTION], "tools": TOOLS},
    {"messages": [SYSTEM, QUESTION, CALLED, RESULT], "tools": TOOLS},
    {"messages": [QUESTION, CALLED, RESULT, ANSWER, QUESTION], "tools": TOOLS},
]


def trl_package() -> zipfile.Path:
    tools = Path(os.environ.get("ORTSERVE_TOOLS_DIR") or Path(sys.prefix).parent)
    wheel = tools / f"trl-{TRL}-py3-none-any.whl"
    if not wheel.exists():
        with tempfile.TemporaryDirectory(dir=tools) as folder:
            download = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, f"trl=={TRL}"]
            subprocess.run(download, check=True, stdout=sys.stderr)
            (Path(folder) / wheel.name).rename(wheel)
    return zipfile.Path(wheel, "trl/")


def response_templates(source: str) -> list[dict[str, Any]]:
    """Importing the module would need all of trl's dependencies, so only its constants are evaluated."""
    constants: dict[str, Any] = {"_SUPPORTS_PARSE_RESPONSE_TOOLS": True}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign) and not any(isinstance(part, ast.Call) for part in ast.walk(node)):
            exec(ast.unparse(node), constants)
    return [{"family": family, "template": constants[f"{name}_template"]} for name, family in DECLARED.items()]


def rendered(template: str, chat: dict[str, Any]) -> dict[str, Any]:
    variables = {"bos_token": "<s>", "eos_token": "</s>", **chat.get("variables", {})}
    try:
        texts, _ = render_jinja_template(
            [chat["messages"]], chat.get("tools"), chat_template=template, add_generation_prompt=True, **variables
        )
    except Exception as error:
        return {**chat, "error": str(error)}
    return {**chat, "text": texts[0]}


def main() -> None:
    package = trl_package()
    config = Path(hf_hub_download(GRANITE[0], "tokenizer_config.json", revision=GRANITE[1]))
    found = [("granite3_3", "granite", json.loads(config.read_text())["chat_template"])]
    for file in (package / "chat_templates").iterdir():
        for family, patterns in FAMILIES.items():
            if "training" not in file.name and any(Path(file.name).match(f"{name}.jinja") for name in patterns):
                found.append((file.stem, family, file.read_text()))
    templates = [
        {"name": name, "family": family, "source": source, "chats": [rendered(source, chat) for chat in CHATS]}
        for name, family, source in found
    ]
    declared = response_templates((package / "chat_template_utils.py").read_text())
    json.dump({"templates": templates, "declared": declared}, sys.stdout)


if __name__ == "__main__":
    main()
