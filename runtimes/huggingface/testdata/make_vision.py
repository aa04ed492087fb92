"""Writes a tiny random checkpoint of each family that reads images, and what transformers' pipelines make of it.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_vision.py [real]

With "real", it records their answers for published checkpoints instead, for the tests of the binary.
"""

import json
import shutil
import string
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers as tf
from make_tiny import CORPUS

HERE = Path(__file__).parent
PICTURES = HERE.parents[1] / "internal/media/image/testdata/files"
REAL_ANSWERS = HERE.parents[2] / "cmd/ortserve/internal/e2e/testdata/images"
REAL = ["google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small", "google/siglip-base-patch16-224"]
LABELS = ["a red ball", "The Old Mill's wheel", "sea/shells <b>", "a white square, and a circle"]

TOWER = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 40}
SIGHT = TOWER | {"image_size": 24, "patch_size": 8}
DINO = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "mlp_ratio": 1, "patch_size": 7}
STAGES = {"hidden_sizes": [8, 16, 32], "depths": [1, 2, 1], "num_labels": 7}
STRETCHED = tf.BitImageProcessorPil(size=30, crop_size={"height": 21, "width": 30})
MODELS: dict[str, tuple[Any, dict[str, Any], Any]] = {
    "vit": (tf.ViTForImageClassification, SIGHT | {"num_labels": 7}, tf.ViTImageProcessorPil(size=24)),
    "resnet": (
        tf.ResNetForImageClassification,
        STAGES | {"embedding_size": 8, "hidden_act": "silu", "downsample_in_bottleneck": True},
        tf.ConvNextImageProcessorPil(size=40),
    ),
    "resnet-basic": (
        tf.ResNetForImageClassification,
        STAGES | {"embedding_size": 8, "layer_type": "basic", "problem_type": "multi_label_classification"},
        tf.ConvNextImageProcessorPil(size=35),
    ),
    "convnext": (tf.ConvNextForImageClassification, STAGES | {"num_stages": 3}, tf.ConvNextImageProcessorPil(size=40)),
    "dinov2": (tf.Dinov2Model, DINO | {"image_size": 35}, STRETCHED),
    "dinov2-swiglu": (tf.Dinov2Model, DINO | {"image_size": 14, "use_swiglu_ffn": True, "qkv_bias": False}, STRETCHED),
    "clip": (tf.CLIPModel, {"projection_dim": 24}, tf.CLIPImageProcessorPil(size=24, crop_size=24)),
    "siglip": (tf.SiglipModel, {}, tf.SiglipImageProcessorPil(size={"height": 24, "width": 24})),
}


def clip_tokenizer() -> Any:
    letters = string.ascii_lowercase + string.punctuation
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "th", "<|startoftext|>", "<|endoftext|>"]
    return tf.CLIPTokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=[("t", "h")])


def siglip_tokenizer() -> Any:
    prefix = f"{tempfile.mkdtemp()}/spiece"
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "normalization_rule_name": "identity"}
    texts = iter(text.lower() for text in CORPUS + LABELS)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=texts, model_prefix=prefix, vocab_size=70, **ids)
    return tf.SiglipTokenizer(f"{prefix}.model", model_input_names=["input_ids"])


def write(name: str, folder: Path) -> None:
    architecture, options, processor = MODELS[name]
    if name in ("clip", "siglip"):
        tokenizer = clip_tokenizer() if name == "clip" else siglip_tokenizer()
        text = TOWER | {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
        options = options | {"vision_config": SIGHT, "text_config": text}
        getattr(tf, architecture.__name__.replace("Model", "Processor"))(processor, tokenizer).save_pretrained(folder)
    else:
        processor.save_pretrained(folder)
    torch.manual_seed(0)
    model = architecture(architecture.config_class(**options))
    for key, weight in model.state_dict().items():
        if key.endswith("running_var"):
            weight.uniform_(0.5, 2)
        elif weight.is_floating_point():
            weight.add_(torch.randn_like(weight) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2))
    model.to(torch.bfloat16).save_pretrained(folder)


def answers(model: str, file: str, most_values: int | None = None) -> dict[str, Any]:
    picture, config = str(PICTURES / file), tf.AutoConfig.from_pretrained(model)

    def run(task: str, **options: Any) -> Any:
        return tf.pipeline(task, model, dtype=torch.float32)(picture, **options)

    if config.model_type == "dinov2":
        [states] = run("image-feature-extraction")
        return {"vector": states[0], "last_state": states[-1][:most_values]}
    if config.model_type not in ("clip", "siglip"):
        return {"labels": run("image-classification")}
    both, processor = tf.AutoModel.from_pretrained(model, dtype=torch.float32), tf.AutoProcessor.from_pretrained(model)
    padding = {"padding": "max_length", "max_length": 64} if config.model_type == "siglip" else {}
    inputs = processor(text=LABELS[1], images=tf.image_utils.load_image(picture), return_tensors="pt", **padding)
    with torch.no_grad():
        output = both(**inputs)
    vectors = {"vector": output.image_embeds[0].tolist(), "text_vector": output.text_embeds[0].tolist()}
    return {"labels": run("zero-shot-image-classification", candidate_labels=LABELS), "candidates": LABELS} | vectors


if __name__ == "__main__":
    if sys.argv[1:] == ["real"]:
        REAL_ANSWERS.mkdir(exist_ok=True)
        for model in REAL:
            by_file = {file: answers(model, file, 8) for file in ("plain.png", "turned-6.jpg")}
            (REAL_ANSWERS / f"{Path(model).name}.json").write_text(json.dumps(by_file) + "\n")
    else:
        shutil.rmtree(HERE / "vision", ignore_errors=True)
        for name in MODELS:
            folder = HERE / "vision" / name
            write(name, folder)
            (folder / "expected.json").write_text(json.dumps(answers(str(folder), "plain.png")) + "\n")
