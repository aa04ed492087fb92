"""Writes an MLServer repository of image models, and Optimum's export of its classifier.

make_image_models.py REPOSITORY EXPORT
"""

import json
import string
import sys
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import main_export

RESNET = "microsoft/resnet-50"


def write_clip(folder: Path) -> str:
    """It is tiny and random, with a token for each letter."""
    folder.mkdir(parents=True)
    letters = [letter + end for letter in string.ascii_lowercase + "." for end in ("", "</w>")]
    vocabulary = {token: i for i, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizerFast.from_pretrained(folder)
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.CLIPConfig(tower | ends | {"vocab_size": len(vocabulary)}, tower, projection_dim=16)
    torch.manual_seed(0)
    for part in (transformers.CLIPModel(config), tokenizer, transformers.CLIPImageProcessor()):
        part.save_pretrained(folder)
    return str(folder)


def write_dinov2(folder: Path) -> str:
    """The published one has its positions scaled to 224 pixels, which MLServer's transformers does in an older way."""
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=224)
    for part in (transformers.Dinov2Model(config), transformers.BitImageProcessor()):
        part.save_pretrained(folder)
    return str(folder)


if __name__ == "__main__":
    repository = Path(sys.argv[1])
    for name, task, model in [
        ("resnet", "image-classification", RESNET),
        ("dinov2", "image-feature-extraction", write_dinov2(repository / "dinov2" / "checkpoint")),
        ("clip", "zero-shot-image-classification", write_clip(repository / "clip" / "checkpoint")),
    ]:
        settings = {"name": name, "implementation": "mlserver_huggingface.HuggingFaceRuntime"}
        parameters = {"extra": {"task": task, "pretrained_model": model}}
        (repository / name).mkdir(exist_ok=True)
        (repository / name / "model-settings.json").write_text(json.dumps(settings | {"parameters": parameters}))
    main_export(RESNET, sys.argv[2], task="image-classification")
