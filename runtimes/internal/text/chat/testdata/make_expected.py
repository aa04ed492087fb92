"""Writes expected.json: what apply_chat_template makes of chats with the templates in models/.

"$(.ci/python reference)" runtimes/internal/text/chat/testdata/make_expected.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

HERE = Path(__file__).parent
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = {"role": "user", "content": " Is <b>Köln</b> wet? "}
OPENING = {"role": "assistant", "content": "It is "}
CALL = {"type": "function", "function": {"name": "rain", "arguments": {"town": "Köln", "days": 1.0}}}
PARAMETERS = {"type": "object", "properties": {"town": {"type": "string"}, "days": {"type": "number"}}}
TOOLS = [{"type": "function", "function": {"name": "rain", "description": "It's <wet>", "parameters": PARAMETERS}}]
ANSWERED = [QUESTION, {"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "3 mm"}]

CASES: list[tuple[str, list[Any], dict[str, Any]]] = [
    ("plain", [SYSTEM, QUESTION], {}),
    ("plain", [QUESTION], {"add_generation_prompt": False}),
    ("plain", [QUESTION, OPENING], {"continue_final_message": True}),
    ("plain", [QUESTION], {"variables": {"eos_token": "!"}}),
    ("plain", [{"role": "judge", "content": "No."}], {}),
    ("named", [SYSTEM, QUESTION], {}),
    ("named", [QUESTION], {"tools": TOOLS}),
    ("named-files", [QUESTION], {}),
    ("named-files", [QUESTION], {"tools": TOOLS}),
    ("files", [SYSTEM, QUESTION], {"variables": {"enable_thinking": False}}),
    ("files", [QUESTION, OPENING], {"continue_final_message": True}),
    ("files", [QUESTION], {"documents": [{"title": "Rain", "text": "It falls."}]}),
    ("files", ANSWERED, {"tools": TOOLS}),
    ("files", [QUESTION, SYSTEM], {}),
    ("keyed", [QUESTION], {}),
    ("keyed", [QUESTION], {"tools": TOOLS}),
    ("reasoning", [QUESTION, {**OPENING, "reasoning": "Look."}, {**OPENING, "thinking": "Feel."}], {}),
    ("reasoning", [{**OPENING, "reasoning_content": "Look."}, {**OPENING, "reasoning": "a", "thinking": "b"}], {}),
    ("reasoning", [{**OPENING, "reasoning_content": "", "thinking": "Feel."}], {"continue_final_message": True}),
]


def render(model: str, messages: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / "models" / model, folder, dirs_exist_ok=True)
        Tokenizer(models.BPE()).save(f"{folder}/tokenizer.json")
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, bos_token="<s>", eos_token="</s>")
    options = {"add_generation_prompt": "continue_final_message" not in options, **options}
    case = {"model": model, "messages": messages, **options}
    variables = options.pop("variables", {})
    try:
        return {**case, "text": tokenizer.apply_chat_template(messages, tokenize=False, **options, **variables)}
    except TemplateError as error:
        return {**case, "error": str(error)}


if __name__ == "__main__":
    lines = [json.dumps(render(*case), ensure_ascii=False) for case in CASES]
    (HERE / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
