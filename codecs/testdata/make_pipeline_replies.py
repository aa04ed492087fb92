"""Writes pipeline_replies.json: the elements of MLServer's "output" tensor.

MLServer's Hugging Face runtime passes its inputs to a transformers pipeline and
writes each item of the result with json.dumps. Run from the repository root:

    "$(.ci/python reference)" codecs/testdata/make_pipeline_replies.py
"""

import json
from pathlib import Path
from typing import Any

from transformers import pipeline, set_seed

PLAIN = "The old mill stood"
AWKWARD = 'caf\u00e9 \ud55c\uae00 \U0001f600 "quoted" \\ / <a&b> \b\f\n\r\t\x01\x7f\u2028 end'

CASES = [
    ("text_inputs", "str", [PLAIN]),
    ("text_inputs", "str", [PLAIN, AWKWARD]),
    ("text_inputs", "raw", [AWKWARD]),
    ("text_inputs", "hg_json", [json.dumps(AWKWARD)]),
    ("text_inputs", "hg_json", [json.dumps([PLAIN, AWKWARD])]),
    ("text_inputs", "hg_jsonlist", [json.dumps(PLAIN), json.dumps(AWKWARD)]),
    ("array_inputs", "str", [PLAIN, AWKWARD]),
    ("args", "str", [AWKWARD]),
]


def decode(content_type: str, data: list[str]) -> Any:
    match content_type:
        case "raw":
            return data[0]
        case "hg_json":
            return json.loads(data[0])
        case "hg_jsonlist":
            return [json.loads(element) for element in data]
    return data


def main() -> None:
    set_seed(0)
    generate = pipeline("text-generation", "distilbert/distilgpt2")
    lines = []
    for name, content_type, data in CASES:
        for count in (1, 2):
            value = decode(content_type, data)
            positional = value if name == "args" else [value]
            result = generate(*positional, max_new_tokens=3, num_return_sequences=count)
            groups = [item if isinstance(item, list) else [item] for item in result]
            case = {
                "name": name,
                "content_type": content_type,
                "data": data,
                "count": count,
                "generated": [item["generated_text"] for group in groups for item in group],
                "output": [json.dumps(item) for item in result],
            }
            lines.append(json.dumps(case))
    text = "[\n" + ",\n".join(lines) + "\n]\n"
    Path(__file__).with_name("pipeline_replies.json").write_text(text)


if __name__ == "__main__":
    main()
