"""Write the folders in models/ that version 5 saves. Run reference.py afterwards.

Run: "$(.ci/python reference)" runtimes/internal/text/tokenizer/testdata/save_again.py
"""

import json
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, LlamaTokenizer

MODELS = Path(__file__).parent / "models"


def save(name: str, tokenizer: Any) -> None:
    tokenizer.save_pretrained(MODELS / name)
    for file in (MODELS / name).glob("*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()), ensure_ascii=False))


if __name__ == "__main__":
    vocab = {token: i for i, token in enumerate(["<unk>", "<s>", "</s>", "▁", "a", "▁a"])}
    for name, adds in {"llama-saved": True, "llama-saved-no-bos": False}.items():
        save(name, LlamaTokenizer(vocab=vocab, merges=[("▁", "a")], add_bos_token=adds))
    options = {"truncation_side": "left", "image_token": "<both>", "extra_special_tokens": ["<|im_end|>"]}
    save("bert-saved", AutoTokenizer.from_pretrained(MODELS / "bert-vocab", **options))
