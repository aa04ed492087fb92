"""Writes the graphs that take image files: a tiny ViT as Optimum exports it, and two that echo their pixels.

"$(.ci/python reference)" runtimes/onnx/testdata/images.py
"""

import json
import shutil
from pathlib import Path

import onnx
import torch
import transformers

HERE = Path(__file__).parent
CHECKPOINT = HERE / "../../huggingface/testdata/vision/vit"


def export_classifier(folder: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(CHECKPOINT, dtype=torch.float32)
    size = transformers.AutoImageProcessor.from_pretrained(CHECKPOINT).size
    axes = {"pixel_values": dict(enumerate(["batch_size", "num_channels", "height", "width"]))}
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, size["height"], size["width"]),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes=axes | {"logits": {0: "batch_size"}},
        dynamo=False,
    )
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(CHECKPOINT / name, folder)


def write_echo(folder: Path) -> None:
    """As TensorFlow's exports do, it takes bytes with the channels last, for one image at a time."""
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    graph = "echo (uint8[1, 10, 12, 3] image) => (uint8[1, 3, 10, 12] planes)"
    model = onnx.parser.parse_model(f"{header} {graph} {{ planes = Transpose <perm = [0, 3, 1, 2]> (image) }}")
    onnx.save(model, folder / "model.onnx")
    config = {"size": {"height": 10, "width": 12}, "do_rescale": False, "do_normalize": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(config) + "\n")


def write_masked(folder: Path) -> None:
    """Its second input must be as large as the image."""
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    graph = "masked (float[1, 3, H, W] image, float[1, H, W] mask) => (float[1, 3, H, W] kept)"
    onnx.save(onnx.parser.parse_model(f"{header} {graph} {{ kept = Mul (image, mask) }}"), folder / "model.onnx")
    (folder / "preprocessor_config.json").write_text('{"size": 2}\n')


if __name__ == "__main__":
    for name, write in {"classifier": export_classifier, "echo": write_echo, "masked": write_masked}.items():
        (HERE / "images" / name).mkdir(parents=True, exist_ok=True)
        write(HERE / "images" / name)
