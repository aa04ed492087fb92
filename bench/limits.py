"""Works out the least time that generation could take, from what the machine can read and multiply."""

import functools
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from harness import SCRATCH, Server, checkpoint

# These read only a few rows of the tables that they are given.
LOOKUPS = {"Gather", "PanelRows", "PagedAttention"}


@functools.cache
def program() -> Path:
    path = Path(SCRATCH.name, "limits")
    subprocess.check_call(["cc", "-O3", "-march=native", "-fopenmp", Path(__file__).with_suffix(".c"), "-o", path])
    return path


@dataclass
class Machine:
    """Bytes and operations a second."""

    bandwidth: float
    fp32: float
    int8: float

    @classmethod
    def measure(cls) -> "Machine":
        return cls(**json.loads(subprocess.check_output([program()])))


class Shape:
    """The sizes of a Llama model."""

    def __init__(self, model: str) -> None:
        config = json.loads((checkpoint(model) / "config.json").read_text())
        layers, width = config["num_hidden_layers"], config["hidden_size"]
        keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
        self.layer_weights: int = layers * width * (2 * width + 2 * keys + 3 * config["intermediate_size"])
        self.head_weights: int = width * config["vocab_size"]
        self.operations_per_key: int = layers * 4 * width


def operators(graph: Any) -> Iterator[tuple[str, list[str]]]:
    """Each with the stored tensors and other values that it reads, whether it is a node or a step of a chain."""
    for node in graph.node:
        if node.op_type != "Chain":
            yield node.op_type, node.input
            continue
        attributes = {attribute.name: attribute for attribute in node.attribute}
        for step in range(attributes["steps"].i):
            inputs = [node.input[i] for i in attributes[f"{step}.reads"].ints if 0 <= i < len(node.input)]
            yield attributes[f"{step}.operator"].s.decode(), inputs


class Reading:
    """The bytes that a step reads, by the converted graph that a server holds open. Scales and padding count."""

    def __init__(self, server: Server) -> None:
        files = (link.resolve() for link in Path(f"/proc/{server.process.pid}/fd").iterdir())
        [folder] = {str(file).removesuffix(".use.lock") for file in files if file.name.endswith(".use.lock")}
        [path] = Path(folder).glob("*.onnx")
        graph = onnx.load(path, load_external_data=False).graph
        read = {name for operator, inputs in operators(graph) if operator not in LOOKUPS for name in inputs}
        places = (place for tensor in graph.initializer if tensor.name in read for place in tensor.external_data)
        self.weights = sum(int(place.value) for place in places if place.key == "length")
        # The cache's tensors are [blocks, block size, heads, floats of a head].
        shapes = (value.type.tensor_type.shape.dim for value in graph.input)
        self.cache_per_token: int = sum(4 * dims[2].dim_value * dims[3].dim_value for dims in shapes if len(dims) == 4)


def least_seconds(
    shape: Shape, reading: Reading, integers: bool, clients: int, tokens_in: int, tokens_out: int
) -> float:
    """Each run takes the longer of its reading and its arithmetic, and nothing else takes any time."""
    machine = Machine.measure()
    # A quantized model's attention multiplies 16-bit integers, at half the rate of bytes.
    product_peak, attention_peak = (machine.int8, machine.int8 / 2) if integers else (machine.fp32, machine.fp32)

    def run(new: int, past: int) -> float:
        products = 2 * (new * shape.layer_weights + shape.head_weights) / product_peak
        attention = new * (past + new / 2) * shape.operations_per_key / attention_peak
        read = reading.weights + clients * past * reading.cache_per_token
        return max(read / machine.bandwidth, clients * (products + attention))

    return run(tokens_in, 0) + sum(run(1, tokens_in + done) for done in range(tokens_out - 1))
