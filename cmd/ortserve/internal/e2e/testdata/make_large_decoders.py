"""Stores what transformers generates in fp32 on decoders of a few billion weights. It needs 14 GB of memory.

"$(.ci/python reference)" cmd/ortserve/internal/e2e/testdata/make_large_decoders.py
"""

from make_chats import answer
from make_generations import HARBOUR, generate, load, store

MODELS = ["ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM3-3B"]
PROMPTS = ["def fibonacci(n):\n    ", "東京は日本の", HARBOUR * 3 + "Then, one morning,"]
# Without a system message Granite's template writes today's date, and so does SmolLM3's without the last word.
SYSTEM = {"role": "system", "content": "You answer like a sailor. /no_think /system_override"}
CHAT = [
    SYSTEM,
    {"role": "user", "content": "My name is Zoë 🙂"},
    {"role": "assistant", "content": "Ahoy!"},
    {"role": "user", "content": "Name three rivers."},
]


def store_model(name: str) -> None:
    model, tokenizer = load(name)
    store("generations", name, [generate(model, tokenizer, prompt, {"max_new_tokens": 16}) for prompt in PROMPTS])
    store("chats", name, [answer(model, tokenizer, CHAT)])


if __name__ == "__main__":
    for name in MODELS:
        store_model(name)
