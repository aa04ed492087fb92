"""Writes ResNet-18 as an ONNX model with external data, random images, and onnxruntime's answers.

Usage: "$(.ci/python resnet)" runtimes/onnx/testdata/resnet.py FOLDER
       "$(.ci/python reference)" runtimes/onnx/testdata/resnet.py FOLDER --check-against-torch

The graph is built from the published weights, so no exporter has to be installed.
"""

import os
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

IMAGES = 6
Weights = dict[str, np.ndarray]


def build(weights: Weights) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{operator}{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        padding = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[padding] * 4)
        statistics = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return add("BatchNormalization", x, *statistics)

    x = add("Relu", convolve("image", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = add("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        shortcut = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = add("Relu", add("Add", y, shortcut))
    features = add("Flatten", add("GlobalAveragePool", x))
    nodes.append(helper.make_node("Gemm", [features, "fc.weight", "fc.bias"], ["logits"], transB=1))

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(value, name) for name, value in weights.items() if value.dtype == np.float32],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def torch_logits(weights: Weights, images: np.ndarray) -> np.ndarray:
    """Runs the same weights through transformers' ResNet."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000)
    model = ResNetForImageClassification(config).eval()
    modules = {"resnet.embedder.embedder": ("conv1", "bn1")}
    for stage in range(4):
        for index in range(2):
            theirs, ours = f"resnet.encoder.stages.{stage}.layers.{index}", f"layer{stage + 1}.{index}"
            modules[f"{theirs}.layer.0"] = (f"{ours}.conv1", f"{ours}.bn1")
            modules[f"{theirs}.layer.1"] = (f"{ours}.conv2", f"{ours}.bn2")
            modules[f"{theirs}.shortcut"] = (f"{ours}.downsample.0", f"{ours}.downsample.1")
    state = {}
    for key in model.state_dict():
        module, kind, part = key.rsplit(".", 2)
        source = "fc" if module == "classifier" else modules[module][kind == "normalization"]
        state[key] = torch.from_numpy(weights[f"{source}.{part}"])
    model.load_state_dict(state)
    with torch.no_grad():
        return np.asarray(model(torch.from_numpy(images)).logits)


def main() -> None:
    folder = Path(sys.argv[1])
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    onnx.save(build(weights), folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")

    blocks = np.random.default_rng(0).normal(size=(IMAGES, 3, 7, 7)).astype(np.float32)
    images = blocks.repeat(32, axis=2).repeat(32, axis=3)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    logits = np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])
    images.tofile(folder / "images.f32")
    logits.tofile(folder / "logits.f32")

    if "--check-against-torch" in sys.argv:
        difference = np.abs(torch_logits(weights, images) - logits).max()
        print(f"largest difference from torch: {difference:.1e}; classes: {logits.argmax(axis=1)}")
        if difference > 1e-4:
            sys.exit("the graph is not ResNet-18")


if __name__ == "__main__":
    main()
