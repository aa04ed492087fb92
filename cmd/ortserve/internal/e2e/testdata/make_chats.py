"""Stores transformers' greedy answers to chats, in fp32.

"$(.ci/python reference)" cmd/ortserve/internal/e2e/testdata/make_chats.py
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parents[5]
NEW_TOKENS = 24
# The tiny model's tokenizer adds a start token, and so does this template.
TINY_TEMPLATE = ROOT / "runtimes/internal/text/chat/testdata/models/files/chat_template.jinja"
CHATS = [
    [{"role": "user", "content": "What is the capital of France?"}],
    [
        {"role": "system", "content": "You answer like a sailor."},
        {"role": "user", "content": "My name is Zoë 🙂"},
        {"role": "assistant", "content": "Ahoy!"},
        {"role": "user", "content": "Name three rivers."},
    ],
]


def answer(model: Any, tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, Any]:
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, return_tensors="pt")
    length = prompt["input_ids"].shape[1]
    output = model.generate(
        prompt["input_ids"],
        attention_mask=prompt["attention_mask"],
        do_sample=False,
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0, length:].tolist()
    scored = zip(ids, output.logits, strict=True)
    return {
        "messages": messages,
        "prompt_tokens": length,
        "completion_tokens": len(ids),
        "text": tokenizer.decode(ids, skip_special_tokens=True),
        "logprobs": [
            round(row[0].log_softmax(-1)[i].item(), 6) for i, row in scored if i not in tokenizer.all_special_ids
        ],
    }


def store(name: str, source: str, template: str | None = None) -> None:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(source)
    tokenizer.chat_template = template or tokenizer.chat_template
    lines = [json.dumps(answer(model, tokenizer, chat), ensure_ascii=False) for chat in CHATS]
    (Path(__file__).parent / "chats" / f"{name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    store("SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")
    store("tiny-llama", str(ROOT / "runtimes/huggingface/testdata/tiny/llama"), TINY_TEMPLATE.read_text())
