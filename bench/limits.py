"""Works out the least time that generation could take, from what the machine can read and multiply."""

import functools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import onnx
from harness import SCRATCH, Server, checkpoint

# These read only a few rows of the tables that they are given.
LOOKUPS = {"Gather", "PanelRows", "PagedAttention", "GroupQueryAttention"}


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
        self.cache_bytes_per_token: int = layers * 2 * keys * 4


def weight_bytes(server: Server) -> int:
    """What a step reads of the converted graph that the server holds open, scales and padding included."""
    files = (link.resolve() for link in Path(f"/proc/{server.process.pid}/fd").iterdir())
    [folder] = {str(file).removesuffix(".use.lock") for file in files if file.name.endswith(".use.lock")}
    [path] = Path(folder).glob("*.onnx")
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if node.op_type not in LOOKUPS for name in node.input}
    places = (place for tensor in graph.initializer if tensor.name in read for place in tensor.external_data)
    return sum(int(place.value) for place in places if place.key == "length")


def least_seconds(shape: Shape, weights: int, integers: bool, clients: int, tokens_in: int, tokens_out: int) -> float:
    """Each run takes the longer of its reading and its arithmetic, and nothing else takes any time."""
    machine = Machine.measure()

    def run(new: int, past: int) -> float:
        products = 2 * (new * shape.layer_weights + shape.head_weights) / (machine.int8 if integers else machine.fp32)
        attention = new * (past + new / 2) * shape.operations_per_key / machine.fp32
        reading = (weights + clients * past * shape.cache_bytes_per_token) / machine.bandwidth
        return max(reading, clients * (products + attention))

    return run(tokens_in, 0) + sum(run(1, tokens_in + done) for done in range(tokens_out - 1))
